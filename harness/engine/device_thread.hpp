#pragma once

#include <c10/core/Device.h>

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace locogym {

// The one thread that runs the model on a device, on its default stream. cuBLAS keeps a workspace for each
// thread, cuDNN its plans, and the allocator a cache for each stream; so passes from the nodes' own threads
// would hold all three many times over.
class DeviceThread {
 public:
  explicit DeviceThread(c10::Device device);
  DeviceThread(const DeviceThread&) = delete;
  DeviceThread& operator=(const DeviceThread&) = delete;
  ~DeviceThread();

  // Returns once `work` has, and throws what it throws. Callers take turns.
  void run(const std::function<void()>& work);

 private:
  void serve(c10::Device device);

  std::mutex turn_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::packaged_task<void()> task_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace locogym
