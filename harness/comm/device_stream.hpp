#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <optional>
#include <span>
#include <vector>

#include "harness/base/resources.hpp"

namespace locogym {

// A node's queue of work on a GPU, through LibTorch's device-generic calls. On a CPU it does nothing.
//
// Whatever involves several nodes runs on the devices' default streams. A tensor passes between a
// node's stream and those by hand_over() and take_over(), which order the two by events, so the host
// never waits.
class DeviceStream {
 public:
  explicit DeviceStream(at::Device device);

  [[nodiscard]] at::Device device() const { return device_; }
  [[nodiscard]] const std::optional<c10::Stream>& own() const { return own_; }
  [[nodiscard]] const std::optional<c10::Stream>& common() const { return common_; }

  void hand_over(std::span<const at::Tensor> tensors) const;
  // Also brings tensors from other GPUs to this one.
  void take_over(std::span<at::Tensor> tensors) const;
  // Blocks the host until both streams are idle.
  void synchronise() const;

 private:
  void order(const c10::Stream& first, const c10::Stream& then, std::span<const at::Tensor> tensors) const;

  at::Device device_;
  std::optional<c10::Stream> own_;
  std::optional<c10::Stream> common_;
};

// Replaces scalars that are on GPUs with copies on the host, for which it waits once. They must have been
// handed to the default streams.
void bring_to_host(std::span<at::Tensor* const> scalars);

// Times one node's computing in laps: by its thread's CPU clock, or by events on its stream.
class Stopwatch {
 public:
  struct Moment {
    int64_t nanoseconds = 0;
    std::shared_ptr<c10::Event> event{};
  };
  using Lap = std::pair<Moment, Moment>;

  explicit Stopwatch(const DeviceStream& stream) : stream_(stream.own()) {}

  // Now on that stream, or without one on the calling thread.
  static Moment mark(const std::optional<c10::Stream>& stream);

  void restart() { lap_start_ = mark(stream_); }
  // Ends a lap and starts the next.
  void lap();
  [[nodiscard]] const Lap& last_lap() const { return laps_.back(); }
  // A lap that another thread or stream has run for this node.
  void add(Lap lap) { laps_.push_back(std::move(lap)); }
  // The nanoseconds of each lap since the last call. The stream must be idle.
  std::vector<int64_t> take_laps();

 private:
  std::optional<c10::Stream> stream_;
  Moment lap_start_;
  std::vector<Lap> laps_;
};

}  // namespace locogym
