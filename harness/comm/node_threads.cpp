#include "harness/comm/node_threads.hpp"

#include <link.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <span>
#include <system_error>

namespace locogym {
namespace {

// Below each stack, and a multiple of any size of page.
constexpr size_t kGuardBytes = 64 << 10;

// Since Linux 6.16 a process has a few buckets of its own for all its waiting threads, and each wake searches
// one. Earlier kernels refuse this, and have a larger table for all.
void make_room_for_waiters(int threads) {
  constexpr int kFutexHash = 78;
  constexpr uint64_t kSetSlots = 1;
  if (threads > 16)
    prctl(kFutexHash, kSetSlots, std::bit_ceil(uint64_t{2} * threads), uint64_t{0}, uint64_t{0});
}

// A new thread's thread-local variables have all been written, and LibTorch has 30 kB of zeros among them.
// Pages that are given back read as zeros still.
int release_zero_pages(dl_phdr_info* library, size_t /*size*/, void* /*data*/) {
  const auto page = static_cast<size_t>(getpagesize());
  for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_TLS || library->dlpi_tls_data == nullptr) continue;
    void* first = static_cast<char*>(library->dlpi_tls_data) + segment.p_filesz;
    size_t bytes = segment.p_memsz - segment.p_filesz;
    if (std::align(page, page, first, bytes) == nullptr) continue;
    const std::span pages(static_cast<char*>(first), bytes / page * page);
    if (std::ranges::none_of(pages, std::identity())) madvise(first, pages.size(), MADV_DONTNEED);
  }
  return 0;
}

}  // namespace

NodeThreads::NodeThreads(int count, size_t stack_bytes)
    : stack_bytes_((stack_bytes + kGuardBytes - 1) / kGuardBytes * kGuardBytes),
      mapped_bytes_(count * (kGuardBytes + stack_bytes_)),
      stacks_(static_cast<char*>(mmap(nullptr, mapped_bytes_, PROT_NONE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0))) {
  if (stacks_ == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  madvise(stacks_, mapped_bytes_, MADV_NOHUGEPAGE);
  make_room_for_waiters(count);
}

NodeThreads::~NodeThreads() { munmap(stacks_, mapped_bytes_); }

void NodeThreads::start(std::function<void()> body) {
  char* stack = stacks_ + threads_.size() * (kGuardBytes + stack_bytes_) + kGuardBytes;
  if (mprotect(stack, stack_bytes_, PROT_READ | PROT_WRITE) != 0)
    throw std::system_error(errno, std::generic_category());
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, stack_bytes_);
  Thread& thread = threads_.emplace_back(Thread{std::move(body)});
  const auto run = [](void* own) -> void* {
    dl_iterate_phdr(release_zero_pages, nullptr);
    static_cast<Thread*>(own)->body();
    return nullptr;
  };
  const int error = pthread_create(&thread.handle, &attributes, run, &thread);
  pthread_attr_destroy(&attributes);
  if (error == 0) return;
  threads_.pop_back();
  throw std::system_error(error, std::generic_category());
}

size_t NodeThreads::usual_stack_bytes() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  size_t bytes = 0;
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return bytes;
}

}  // namespace locogym
