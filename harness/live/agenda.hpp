#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>

namespace locogym {

// Simulated time, and what is to happen in it.
class Agenda {
 public:
  using Entry = std::pair<double, int64_t>;  // its time, and its place among all that were added

  [[nodiscard]] double now() const { return now_; }
  // Times that only rounding sets apart are one instant, so that it cannot break a tie.
  static bool are_one_instant(double a, double b) { return std::max(a, b) <= std::min(a, b) * (1 + 1e-12); }
  [[nodiscard]] bool is_due(double time) const { return time <= now_ || are_one_instant(time, now_); }
  [[nodiscard]] double next() const { return entries_.empty() ? INFINITY : entries_.begin()->first.first; }

  Entry add(double time, std::function<void()> deed) {
    return entries_.emplace(Entry{time, added_++}, std::move(deed)).first->first;
  }
  void cancel(const Entry& entry) { entries_.erase(entry); }
  void move_to(double time) { now_ = std::max(now_, time); }

  // False if nothing is due.
  bool run_one() {
    if (!is_due(next())) return false;
    entries_.extract(entries_.begin()).mapped()();
    return true;
  }

 private:
  double now_ = 0;
  int64_t added_ = 0;
  std::map<Entry, std::function<void()>> entries_;
};

}  // namespace locogym
