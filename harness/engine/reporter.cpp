#include "harness/engine/reporter.hpp"

#include "harness/comm/scheduler.hpp"

namespace locogym {

void Reporter::guard(const std::function<void()>& work) {
  const std::scoped_lock lock(mutex_);
  if (observer_ == nullptr) throw RunStopped{};
  work();
}

void Reporter::tell(const std::function<void(results::RunObserver&)>& news) {
  if (!is_lead_) return;
  guard([&] {
    try {
      news(*observer_);
    } catch (...) {
      error_ = std::current_exception();
      throw;
    }
  });
}

void Reporter::close() {
  const std::scoped_lock lock(mutex_);
  observer_ = nullptr;
}

void Reporter::rethrow_error() const {
  if (error_) std::rethrow_exception(error_);
}

}  // namespace locogym
