#include "harness/engine/node_runner.hpp"

#include <cmath>

namespace locogym {

NodeRunner::NodeRunner(LocalNode::Place place, Weights start, Exchange& exchange,
                       std::shared_ptr<const Group> world, const DeviceStream& stream)
    : stream_(stream),
      replica_(std::move(start)),
      endpoint_(std::make_shared<Endpoint>(exchange, place.rank, stream)),
      node_(place, replica_, endpoint_, std::move(world)) {}

void NodeRunner::init(std::shared_ptr<Strategy> strategy) {
  strategy_ = std::move(strategy);
  endpoint_->restart_clock();
  strategy_->init_node(node_);
  end_strategy_call();
}

void NodeRunner::step(int64_t step, const Workload& workload) {
  node_.begin_step(step);
  endpoint_->begin_step();
  strategy_->zero_grad(node_);
  end_strategy_call();

  replica_.forget_touched_rows();
  const TrainingScore score = workload.compute_gradients(replica_, node_.rank(), step);
  endpoint_->charge(score.nanoseconds_elsewhere);
  endpoint_->lap(/*in_model=*/true);
  loss_ = score.loss;
  for (const auto& [name, value] : score.metrics) node_.log("train_" + name, value);
  gradients_finite_ = replica_.gradients_are_finite();

  endpoint_->restart_clock();
  strategy_->step(node_);
  end_strategy_call();
  weights_finite_ = replica_.parameters_are_finite();
}

void NodeRunner::end_strategy_call() {
  node_.adopt_rebound();
  endpoint_->lap(/*in_model=*/false);
}

results::NodeReport NodeRunner::take_report() {
  results::NodeReport report = node_.take_news();
  if (loss_.defined()) report.loss = loss_.item<double>();
  report.traffic = endpoint_->meter().traffic;
  report.trace = endpoint_->take_trace();
  return report;
}

NotFinite NodeRunner::not_finite_if_known() const {
  try {
    stream_.synchronise();
    return not_finite();
  } catch (const std::exception&) {
    return NotFinite::nowhere;
  }
}

NotFinite NodeRunner::not_finite() const {
  if (loss_.defined() && !std::isfinite(loss_.item<double>())) return NotFinite::loss;
  if (gradients_finite_.defined() && !gradients_finite_.item<bool>()) return NotFinite::gradient;
  if (weights_finite_.defined() && !weights_finite_.item<bool>()) return NotFinite::weights;
  return NotFinite::nowhere;
}

}  // namespace locogym
