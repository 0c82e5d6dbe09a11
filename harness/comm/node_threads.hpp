#pragma once

#include <pthread.h>

#include <deque>
#include <functional>

namespace locogym {

// Up to thousands of threads. Their stacks are one mapping, without huge pages, so each holds only what it
// uses.
class NodeThreads {
 public:
  // Throws std::system_error if there is no address space for the stacks.
  NodeThreads(int count, size_t stack_bytes);
  NodeThreads(const NodeThreads&) = delete;
  NodeThreads& operator=(const NodeThreads&) = delete;
  // All must have been joined.
  ~NodeThreads();

  // Starts the next. Throws std::system_error.
  void start(std::function<void()> body);
  [[nodiscard]] int started() const { return static_cast<int>(threads_.size()); }
  void join(int index) { pthread_join(threads_[index].handle, nullptr); }

  // What `ulimit -s` gives any new thread.
  static size_t usual_stack_bytes();

 private:
  struct Thread {
    std::function<void()> body;
    pthread_t handle{};
  };

  size_t stack_bytes_;
  size_t mapped_bytes_;
  char* stacks_;
  std::deque<Thread> threads_;
};

}  // namespace locogym
