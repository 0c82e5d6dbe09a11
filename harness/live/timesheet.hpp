#pragma once

#include <array>
#include <vector>

#include "results/store/records.hpp"

namespace locogym {

// What each node of a live run has done with its time.
class Timesheet {
 public:
  explicit Timesheet(int nodes) : sheets_(nodes) {}

  void begin(int node, results::Activity activity, double now);
  // Its last pass has become a whole step.
  void count_step(int node);

  // Up to `now`, without CPU times. With `cuts`, the spans under way end there too, and others begin.
  results::LiveProgress take_progress(double now, bool cuts);

 private:
  struct Sheet {
    results::Span open{};
    results::Activity activity = results::Activity::waiting;  // from `since` on; `open` ends there
    double since = 0;
    double pass_seconds = 0;  // of its last pass
    double pass_start = 0;
    int64_t steps = 0;
  };

  void bring_up_to(int node, double now);
  void close_span(int node);

  std::vector<Sheet> sheets_;
  std::vector<results::Span> closed_;
  std::array<double, 4> seconds_{};  // by activity, summed over nodes
  double useful_seconds_ = 0;
};

}  // namespace locogym
