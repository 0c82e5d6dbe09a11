#pragma once

// What happens when native code crashes: a bad pointer, an abort, a stack overflow. It needs no tensors.

#include <optional>

namespace locogym {

// From here on a crash ends the program with a message and status 1. Signals that already have a handler,
// as under a sanitizer, keep it.
void catch_crashes();

struct alignas(8) Crash {
  int signal = 0;
  int node = -1;  // -1 on a thread that is no node's
};

// While one lives, a thread other than its own that crashes is parked for good instead, so that the owner
// can record the cause. If the program has not ended half a minute later, it ends as above.
class CrashWatch {
 public:
  CrashWatch();
  CrashWatch(const CrashWatch&) = delete;
  CrashWatch& operator=(const CrashWatch&) = delete;
  ~CrashWatch();

  [[nodiscard]] std::optional<Crash> first_crash() const;
};

// Marks this thread as a node's, and gives it a spare stack on which to survive an overflow.
class NodeThread {
 public:
  explicit NodeThread(int node);
  NodeThread(const NodeThread&) = delete;
  NodeThread& operator=(const NodeThread&) = delete;
  ~NodeThread();

 private:
  void* spare_stack_ = nullptr;  // mapped, so that it takes no memory until it is needed
};

}  // namespace locogym
