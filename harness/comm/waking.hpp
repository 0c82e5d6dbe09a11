#pragma once

#include <semaphore.h>

#include <c10/util/SmallVector.h>

#include <mutex>
#include <utility>

namespace locogym {

// Wakes one thread once for each ring, even one that came before its wait.
class Bell {
 public:
  Bell() { sem_init(&rings_, 0, 0); }
  Bell(const Bell&) = delete;
  Bell& operator=(const Bell&) = delete;
  ~Bell() { sem_destroy(&rings_); }

  void ring() { sem_post(&rings_); }
  void wait() {
    while (sem_wait(&rings_) != 0) continue;  // a signal came
  }

 private:
  sem_t rings_{};
};

// Rings bells once it is free. A thread that is woken sooner often takes the waker's core, only to block on
// the mutex, which doubles the switches between threads.
class RingingMutex {
 public:
  void lock() { mutex_.lock(); }
  void unlock() {
    const c10::SmallVector<Bell*, 4> bells = std::exchange(bells_, {});
    mutex_.unlock();
    for (Bell* bell : bells) bell->ring();
  }
  void ring_when_free(Bell& bell) { bells_.push_back(&bell); }

 private:
  std::mutex mutex_;
  c10::SmallVector<Bell*, 4> bells_;
};

}  // namespace locogym
