#include "harness/live/timesheet.hpp"

#include <algorithm>
#include <utility>

namespace locogym {

using results::Activity;

// An activity that takes no time leaves no span, so one pass after another is one span.
void Timesheet::bring_up_to(int node, double now) {
  Sheet& sheet = sheets_[node];
  if (now <= sheet.since) return;
  if (sheet.open.activity != sheet.activity) close_span(node);
  sheet.open.activity = sheet.activity;
  sheet.open.end = now;
  seconds_[static_cast<size_t>(sheet.activity)] += now - sheet.since;
  sheet.since = now;
}

void Timesheet::close_span(int node) {
  results::Span& open = sheets_[node].open;
  open.node = node;
  if (open.end > open.start) closed_.push_back(open);
  open.start = open.end;
}

void Timesheet::begin(int node, Activity activity, double now) {
  bring_up_to(node, now);
  Sheet& sheet = sheets_[node];
  if (sheet.activity == Activity::computing) sheet.pass_seconds = now - sheet.pass_start;
  if (activity == Activity::computing) sheet.pass_start = now;
  sheet.activity = activity;
}

void Timesheet::count_step(int node) {
  ++sheets_[node].steps;
  useful_seconds_ += sheets_[node].pass_seconds;
}

results::LiveProgress Timesheet::take_progress(double now, bool cuts) {
  results::LiveProgress progress{.sim_seconds = now};
  for (int node = 0; node < std::ssize(sheets_); ++node) {
    bring_up_to(node, now);
    if (cuts) close_span(node);
    progress.steps_by_node.push_back(sheets_[node].steps);
  }
  const auto nodes = static_cast<double>(sheets_.size());
  const auto mean_of = [&](Activity activity) { return seconds_[static_cast<size_t>(activity)] / nodes; };
  progress.compute_seconds = mean_of(Activity::computing);
  progress.waiting_seconds = mean_of(Activity::waiting);
  progress.down_seconds = mean_of(Activity::down) + mean_of(Activity::returning);
  progress.goodput = now > 0 ? std::min(1.0, useful_seconds_ / nodes / now) : 0;
  progress.spans = std::exchange(closed_, {});
  return progress;
}

}  // namespace locogym
