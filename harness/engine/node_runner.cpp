#include "harness/engine/node_runner.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/toolkit/abilities.hpp"

namespace locogym {

NodeRunner::NodeRunner(LocalNode::Place place, const Weights& start, Carrier& carrier,
                       std::shared_ptr<const Group> world)
    : stream_(at::kCPU),
      own_replica_(start.clone()),
      replica_(*own_replica_),
      endpoint_(std::make_shared<Endpoint>(carrier, place.rank)),
      node_(place, replica_, endpoint_, std::move(world)) {}

NodeRunner::NodeRunner(LocalNode::Place place, SharedDevice& device, Carrier& carrier,
                       std::shared_ptr<const Group> world, const DeviceStream& stream)
    : stream_(stream),
      device_(&device),
      replica_(device.replica(place.rank)),
      endpoint_(std::make_shared<Endpoint>(carrier, place.rank, stream)),
      node_(place, replica_, endpoint_, std::move(world)) {
  stream_.take_over({});
}

void NodeRunner::init(std::shared_ptr<Strategy> strategy) {
  strategy_ = std::move(strategy);
  if (!node_.place().is_live && abilities_of(*strategy_).has_server)
    throw UsageError(fmt::format("a strategy with a server {}", kNeedsLiveClock));
  if (!abilities_of(*strategy_).has_server)
    endpoint_->on_score(std::bind_front(&LocalNode::keep_named, &node_));
  endpoint_->restart_clock();
  node_.rank() < node_.num_nodes() ? strategy_->init_node(node_)
                                   : dynamic_cast<Server&>(*strategy_).init_server(node_);
  end_strategy_call();
}

void NodeRunner::step(int64_t step, const Workload& workload) {
  if (device_ != nullptr) endpoint_->before_each_wait([this, step] { device_->excuse(node_.rank(), step); });
  begin_step(step);
  endpoint_->before_each_wait({});
  device_ != nullptr ? pass_on_device(&SharedDevice::pass) : pass_on_cpu(workload);
  end_step();
}

void NodeRunner::begin_step(int64_t step) {
  node_.begin_step(step);
  endpoint_->begin_step();
  strategy_->zero_grad(node_);
  end_strategy_call();
}

void NodeRunner::pass_alone(const Workload& workload) {
  endpoint_->restart_clock();
  device_ != nullptr ? pass_on_device(&SharedDevice::pass_alone) : pass_on_cpu(workload);
}

void NodeRunner::end_step() {
  endpoint_->restart_clock();
  strategy_->step(node_);
  end_strategy_call();
  if (device_ == nullptr) weights_finite_ = replica_.parameters_are_finite();
}

void NodeRunner::serve(int64_t turn) {
  node_.begin_step(turn);
  endpoint_->begin_step();
  dynamic_cast<Server&>(*strategy_).serve(node_);
  end_strategy_call();
}

void NodeRunner::rejoin(int64_t step) {
  node_.begin_step(step);
  endpoint_->restart_clock();
  dynamic_cast<Rejoiner&>(*strategy_).rejoin(node_);
  end_strategy_call();
}

void NodeRunner::pass_on_cpu(const Workload& workload) {
  replica_.forget_touched_rows();
  note(workload.compute_gradients(replica_, node_.rank(), node_.local_step()));
  endpoint_->lap(/*in_model=*/true);
  gradients_finite_ = replica_.gradients_are_finite();
}

void NodeRunner::pass_on_device(SharedDevice::Passed (SharedDevice::*pass)(int node, int64_t step)) {
  stream_.hand_over({});
  replica_.forget_touched_rows();
  SharedDevice::Passed passed = (device_->*pass)(node_.rank(), node_.local_step());
  stream_.take_over({});
  note(passed.score);
  endpoint_->add_model_lap(std::move(passed.lap));
  gradients_finite_ = std::move(passed.gradients_are_finite);
}

void NodeRunner::note(const TrainingScore& score) {
  endpoint_->charge(score.nanoseconds_elsewhere);
  loss_ = score.loss;
  for (const auto& [name, value] : score.metrics) node_.log("train_" + name, value);
}

void NodeRunner::list_unread(std::vector<at::Tensor*>& scalars) {
  scalars.insert(scalars.end(), {&loss_, &gradients_finite_, &weights_finite_});
  node_.list_unread(scalars);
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
  const bool has_stepped = gradients_finite_.defined();
  if (has_stepped && weights_finite_.defined() && !weights_finite_.item<bool>()) return NotFinite::weights;
  return NotFinite::nowhere;
}

}  // namespace locogym
