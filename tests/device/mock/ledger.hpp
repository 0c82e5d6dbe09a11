#pragma once

// Two pretend GPUs, "mock:0" and "mock:1", for machines that have none. Tests preload this library.
//
// Their memory is the host's, and work is done at once, but they are as strict as a GPU:
//   - their addresses fault if the host reads them, and an operation that mixes devices throws;
//   - MOCK_DEVICE_BYTES limits the memory of each;
//   - two streams that use the same memory in no fixed order end the process with kDisorder.
// Whenever the host waits, a line of JSON is added to the file MOCK_DEVICE_REPORT: what it waited in, the
// operations since the last line, and the most memory so far. An operation is whatever would launch kernels,
// so not a view or an allocation. The memory is that of tensors, without what a kernel needs for itself.

#include <ATen/core/Tensor.h>
#include <c10/core/Stream.h>

#include <array>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <tuple>

namespace mock {

constexpr auto kMock = c10::DeviceType::PrivateUse1;
constexpr int kDevices = 2;
constexpr int kPooledStreams = 32;  // as CUDA's, beside the default stream
constexpr int kDisorder = 70;

// A vector clock: how many operations of each stream are known to lie before.
using Clock = std::array<int64_t, size_t{kDevices} * (kPooledStreams + 1)>;

struct Use {
  at::Tensor tensor;
  bool writes = false;
};

// Follows memory and the order of streams. Thread-safe.
class Ledger {
 public:
  static Ledger& get();

  struct Memory {
    int64_t in_use = 0;
    int64_t peak = 0;  // since it was last reset
  };
  static int64_t capacity();
  // Throws c10::OutOfMemoryError if the block does not fit.
  void admit(const void* address, int64_t bytes, c10::Stream stream);
  void release(const void* address);
  // The block is then not reused until that stream is done with it.
  void share(const void* address, c10::Stream stream);
  Memory memory(c10::DeviceIndex device);
  void reset_peak(c10::DeviceIndex device);

  void launch(std::string_view name, c10::Stream stream, const std::vector<Use>& uses, int64_t operations);
  // The new tensors of the last launch.
  void note_results(c10::Stream stream, const std::vector<Use>& results);
  void count(const std::string& what);

  Clock clock_of(c10::Stream stream);
  void make_wait(c10::Stream stream, const Clock& until);
  void wait_on_host(std::string_view name, const Clock& until);
  bool is_known_done(const Clock& moment);

 private:
  struct Access {
    uintptr_t begin, end;
    size_t stream;
    bool writes;
    auto operator<=>(const Access&) const = default;
  };
  struct Block {
    int64_t bytes;
    c10::Stream stream;
    std::set<size_t> sharers{};
    std::map<Access, int64_t> latest{};  // in its stream's count
  };

  Block* block_at(const void* address);
  void check_and_note(std::string_view name, size_t stream, const Use& use);
  [[nodiscard]] bool lies_before(size_t stream, int64_t count, size_t other) const;

  std::mutex mutex_;
  std::map<uintptr_t, Block> blocks_;
  std::array<Clock, std::tuple_size_v<Clock>> clocks_{};
  Clock done_{};  // as far as the host knows
  std::array<Memory, kDevices> memory_{};
  int64_t most_bytes_ = 0;
  std::map<std::string, int64_t> counts_;  // since the last wait
};

// Between a device's address and the host's for the same memory, either way.
void* flipped(const void* address);
c10::Stream current_stream(c10::Device device);
c10::Allocator* device_allocator();
const at::Generator& default_generator(c10::DeviceIndex device);

}  // namespace mock
