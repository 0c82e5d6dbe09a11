#include "tests/device/mock/ledger.hpp"

#include <c10/util/Backtrace.h>

#include <algorithm>
#include <fstream>
#include <iostream>

namespace mock {
namespace {

size_t place_of(c10::Stream stream) {
  return static_cast<size_t>(stream.device_index()) * (kPooledStreams + 1) + stream.id();
}

void advance(Clock& clock, const Clock& other) {
  for (size_t i = 0; i < clock.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

// Not an exception, which the code under test could catch, and which no deleter may throw.
[[noreturn]] void report_disorder(const std::string& what) {
  std::cerr << "mock device: " << what << '\n' << c10::get_backtrace() << '\n';
  std::_Exit(kDisorder);
}

}  // namespace

Ledger& Ledger::get() {
  static auto& ledger = *new Ledger();  // tensors outlive every static object
  return ledger;
}

int64_t Ledger::capacity() {
  static const char* const limit = std::getenv("MOCK_DEVICE_BYTES");
  return limit != nullptr ? std::stoll(limit) : int64_t{80} << 30U;
}

void Ledger::admit(const void* address, int64_t bytes, c10::Stream stream) {
  const std::scoped_lock lock(mutex_);
  Memory& memory = memory_.at(stream.device_index());
  TORCH_CHECK_WITH(OutOfMemoryError, memory.in_use + bytes <= capacity(), "the mock device is full");
  memory.in_use += bytes;
  memory.peak = std::max(memory.peak, memory.in_use);
  most_bytes_ = std::max(most_bytes_, memory.in_use);
  blocks_.emplace(reinterpret_cast<uintptr_t>(address), Block{bytes, stream});
}

// A GPU's allocator hands a freed block to the next tensor of the stream that it was made on.
void Ledger::release(const void* address) {
  const std::scoped_lock lock(mutex_);
  const Block block = std::move(blocks_.extract(reinterpret_cast<uintptr_t>(address)).mapped());
  memory_.at(block.stream.device_index()).in_use -= block.bytes;
  for (const auto& [access, count] : block.latest) {
    if (block.sharers.contains(access.stream) || lies_before(access.stream, count, place_of(block.stream)))
      continue;
    report_disorder(c10::str("memory of stream ", place_of(block.stream), " is freed while stream ",
                             access.stream, " may still use it"));
  }
}

void Ledger::share(const void* address, c10::Stream stream) {
  const std::scoped_lock lock(mutex_);
  if (Block* block = block_at(address)) block->sharers.insert(place_of(stream));
}

Ledger::Memory Ledger::memory(c10::DeviceIndex device) {
  const std::scoped_lock lock(mutex_);
  return memory_.at(device);
}

void Ledger::reset_peak(c10::DeviceIndex device) {
  const std::scoped_lock lock(mutex_);
  memory_.at(device).peak = memory_.at(device).in_use;
}

Ledger::Block* Ledger::block_at(const void* address) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  const auto after = blocks_.upper_bound(number);
  if (after == blocks_.begin()) return nullptr;
  auto& [start, block] = *std::prev(after);
  return number < start + block.bytes ? &block : nullptr;
}

bool Ledger::lies_before(size_t stream, int64_t count, size_t other) const {
  return count <= std::max(clocks_.at(other).at(stream), done_.at(stream));
}

// A tensor with gaps counts as all the memory from its first element to its last.
void Ledger::check_and_note(std::string_view name, size_t stream, const Use& use) {
  const at::Tensor& tensor = use.tensor;
  if (!tensor.defined() || tensor.is_cpu() || tensor.numel() == 0) return;
  Block* block = block_at(tensor.const_data_ptr());
  if (block == nullptr) report_disorder(c10::str(name, " uses memory that has been freed"));
  int64_t span = 1;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) span += (tensor.size(axis) - 1) * tensor.stride(axis);
  const auto begin = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
  const Access now{begin, begin + span * tensor.element_size(), stream, use.writes};
  std::erase_if(block->latest,
                [&](const auto& entry) { return entry.second <= done_.at(entry.first.stream); });
  for (const auto& [earlier, count] : block->latest) {
    const bool clashes = earlier.begin < now.end && now.begin < earlier.end && (earlier.writes || now.writes);
    if (!clashes || lies_before(earlier.stream, count, stream)) continue;
    report_disorder(c10::str(name, " on stream ", stream, now.writes ? " writes" : " reads", " what stream ",
                             earlier.stream, earlier.writes ? " writes" : " reads", ", in no fixed order"));
  }
  block->latest[now] = clocks_.at(stream).at(stream);
}

void Ledger::launch(std::string_view name, c10::Stream stream, const std::vector<Use>& uses,
                    int64_t operations) {
  const std::scoped_lock lock(mutex_);
  const size_t place = place_of(stream);
  ++clocks_.at(place).at(place);
  for (const Use& use : uses) check_and_note(name, place, use);
  counts_[stream.id() == 0 ? "on_default_streams" : "on_other_streams"] += operations;
  counts_[std::string(name)] += operations;
}

void Ledger::note_results(c10::Stream stream, const std::vector<Use>& results) {
  const std::scoped_lock lock(mutex_);
  for (const Use& result : results) check_and_note("a result", place_of(stream), result);
}

void Ledger::count(const std::string& what) {
  const std::scoped_lock lock(mutex_);
  ++counts_[what];
}

Clock Ledger::clock_of(c10::Stream stream) {
  const std::scoped_lock lock(mutex_);
  return clocks_.at(place_of(stream));
}

void Ledger::make_wait(c10::Stream stream, const Clock& until) {
  const std::scoped_lock lock(mutex_);
  advance(clocks_.at(place_of(stream)), until);
}

void Ledger::wait_on_host(std::string_view name, const Clock& until) {
  const std::scoped_lock lock(mutex_);
  advance(done_, until);
  static const char* const path = std::getenv("MOCK_DEVICE_REPORT");
  if (path == nullptr) return;
  std::ofstream report(path, std::ios::app);
  report << R"({"wait": ")" << name << R"(", "peak_bytes": )" << most_bytes_;
  for (const auto& [what, count] : std::exchange(counts_, {}))
    report << R"(, ")" << what << R"(": )" << count;
  report << "}\n";
}

bool Ledger::is_known_done(const Clock& moment) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::equal(moment, done_, std::less_equal());
}

}  // namespace mock
