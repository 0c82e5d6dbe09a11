#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace locogym {

// Threads that lend idle cores to one caller at a time.
class HelperPool {
 public:
  // `prepare_thread` runs first on each helper.
  explicit HelperPool(std::function<void()> prepare_thread) : prepare_thread_(std::move(prepare_thread)) {}
  HelperPool(const HelperPool&) = delete;
  HelperPool& operator=(const HelperPool&) = delete;
  ~HelperPool();

  // Calls task(0) to task(count - 1), in any order, on this thread and up to `helpers` others.
  // Rethrows an exception of any of them. If the pool is in use, the caller works alone.
  void run(int64_t count, int helpers, const std::function<void(int64_t)>& task);

 private:
  void serve();
  void drain(std::unique_lock<std::mutex>& lock);

  std::function<void()> prepare_thread_;
  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable work_done_;
  std::vector<std::thread> threads_;
  const std::function<void(int64_t)>* task_ = nullptr;
  int64_t next_ = 0;
  int64_t count_ = 0;
  int openings_ = 0;
  int working_ = 0;
  std::exception_ptr error_;
  bool closing_ = false;
};

}  // namespace locogym
