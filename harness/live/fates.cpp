#include "harness/live/fates.hpp"

#include <cmath>
#include <numbers>

#include "harness/engine/streams.hpp"

namespace locogym {
namespace {

double draw_exponential(Random& random) { return -std::log1p(-random.uniform()); }

// With mean 1, and that standard deviation.
double draw_log_normal(Random& random, double deviation) {
  const double variance = std::log1p(deviation * deviation);
  const double radius = std::sqrt(2 * draw_exponential(random));
  const double normal = radius * std::cos(2 * std::numbers::pi * random.uniform());
  return std::exp(std::sqrt(variance) * normal - variance / 2);
}

}  // namespace

Fates::Fates(const LivePlan& plan, int nodes, int64_t seed)
    : hazards_(plan.network.hazards), step_seconds_(plan.step_seconds) {
  for (int node = 0; node < nodes; ++node) {
    const double spread = std::pow(hazards_.speed_spread, random_stream(seed, Stream::speed, node).uniform());
    nodes_.push_back({spread, spread * plan.network.site(node).slowdown,
                      random_stream(seed, Stream::jitter, node), random_stream(seed, Stream::churn, node)});
    if (hazards_.churn) plan_churn(node, 0);
  }
  for (const NodeEvent& event : hazards_.events)
    nodes_[event.node].joins_to_come += event.kind == NodeEvent::Kind::join ? 1 : 0;
}

void Fates::plan_churn(int node, double now) {
  Fate& fate = nodes_[node];
  const double mean = fate.is_down_by_churn ? hazards_.churn->mean_seconds_to_repair
                                            : hazards_.churn->mean_seconds_to_failure;
  churn_.emplace(now + mean * draw_exponential(fate.churn), node);
}

double Fates::next() const {
  return std::min<double>(scripted_ < hazards_.events.size() ? hazards_.events[scripted_].at : INFINITY,
                          churn_.empty() ? INFINITY : churn_.begin()->first);
}

Fates::Change Fates::take() {
  using enum NodeEvent::Kind;
  if (scripted_ == hazards_.events.size() || hazards_.events[scripted_].at > next()) {
    const auto [at, node] = churn_.extract(churn_.begin()).value();
    const bool fails = nodes_[node].is_down_by_churn = !nodes_[node].is_down_by_churn;
    plan_churn(node, at);
    return {{at, node, fails ? fail : join}};
  }
  const NodeEvent& event = hazards_.events[scripted_++];
  Fate& fate = nodes_[event.node];
  if (event.kind == fail || event.kind == join) fate.is_down_by_script = event.kind == fail;
  if (event.kind == join) --fate.joins_to_come;
  const double before = fate.slowdown;
  if (event.kind == slow) fate.slowdown = fate.spread * event.value;
  return {event, fate.slowdown / before};
}

double Fates::draw_step_seconds(int node) {
  Fate& fate = nodes_[node];
  return step_seconds_ * fate.slowdown *
         (hazards_.jitter > 0 ? draw_log_normal(fate.jitter, hazards_.jitter) : 1);
}

}  // namespace locogym
