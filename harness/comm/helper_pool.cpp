#include "harness/comm/helper_pool.hpp"

#include <utility>

namespace locogym {

HelperPool::~HelperPool() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  work_posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void HelperPool::run(int64_t count, int helpers, const std::function<void(int64_t)>& task) {
  std::unique_lock lock(mutex_);
  if (task_ != nullptr || helpers < 1 || count < 2) {
    lock.unlock();
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  openings_ = static_cast<int>(std::min<int64_t>(helpers, count - 1));
  while (std::ssize(threads_) < openings_) threads_.emplace_back([this] { serve(); });
  task_ = &task;
  next_ = 0;
  count_ = count;
  work_posted_.notify_all();
  drain(lock);
  openings_ = 0;
  work_done_.wait(lock, [&] { return working_ == 0; });
  task_ = nullptr;
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void HelperPool::serve() {
  prepare_thread_();
  std::unique_lock lock(mutex_);
  while (true) {
    work_posted_.wait(lock, [&] { return closing_ || openings_ > 0; });
    if (closing_) return;
    --openings_;
    drain(lock);
  }
}

void HelperPool::drain(std::unique_lock<std::mutex>& lock) {
  ++working_;
  while (next_ < count_ && !error_) {
    const int64_t index = next_++;
    lock.unlock();
    try {
      (*task_)(index);
      lock.lock();
    } catch (...) {
      lock.lock();
      error_ = std::current_exception();
    }
  }
  if (--working_ == 0) work_done_.notify_all();
}

}  // namespace locogym
