#pragma once

#include <exception>
#include <functional>
#include <mutex>

#include "results/store/records.hpp"

namespace locogym {

// The way from a run's threads to what its caller owns. A node that never returned may wake after the caller
// has moved on, so once this is closed, every use throws RunStopped.
class Reporter {
 public:
  // Only the first process's observer hears anything.
  Reporter(results::RunObserver& observer, bool is_lead) : observer_(&observer), is_lead_(is_lead) {}

  // What `news` throws stops the run, and is kept for rethrow_error().
  void tell(const std::function<void(results::RunObserver&)>& news);
  // Runs `work`, which uses something else of the caller's and whose errors are its own.
  void guard(const std::function<void()>& work);

  void close();
  void rethrow_error() const;

 private:
  std::mutex mutex_;
  results::RunObserver* observer_;  // null once closed
  bool is_lead_;
  std::exception_ptr error_;
};

}  // namespace locogym
