#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <optional>
#include <span>
#include <vector>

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

// Times one node's computing in laps: by its thread's CPU clock, or by events on its stream.
class Stopwatch {
 public:
  explicit Stopwatch(const DeviceStream& stream) : stream_(stream.own()) {}

  void restart() { lap_start_ = now(); }
  // Ends a lap and starts the next.
  void lap();
  // The nanoseconds of each lap since the last call. The stream must be idle.
  std::vector<int64_t> take_laps();

 private:
  struct Moment {
    int64_t nanoseconds = 0;
    std::shared_ptr<c10::Event> event{};
  };

  [[nodiscard]] Moment now() const;

  std::optional<c10::Stream> stream_;
  Moment lap_start_;
  std::vector<std::pair<Moment, Moment>> laps_;
};

// The CPU time that the calling thread has used.
struct ThreadClock {
  static int64_t nanoseconds();
};

}  // namespace locogym
