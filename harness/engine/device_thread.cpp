#include "harness/engine/device_thread.hpp"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/DeviceGuard.h>

#include "harness/engine/crash.hpp"

namespace locogym {

DeviceThread::DeviceThread(c10::Device device) : thread_([this, device] { serve(device); }) {}

DeviceThread::~DeviceThread() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void DeviceThread::run(const std::function<void()>& work) {
  const std::scoped_lock turn(turn_);
  std::unique_lock lock(mutex_);
  task_ = std::packaged_task<void()>(work);
  std::future<void> done = task_.get_future();
  lock.unlock();
  changed_.notify_one();
  done.get();
}

void DeviceThread::serve(c10::Device device) {
  const NodeThread with_spare_stack(-1);
  const c10::DeviceGuard on_device(device);
  at::init_num_threads();
  at::GradMode::set_enabled(false);
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return task_.valid() || is_closing_; });
    if (!task_.valid()) return;
    std::packaged_task<void()> task = std::move(task_);
    lock.unlock();
    task();
  }
}

}  // namespace locogym
