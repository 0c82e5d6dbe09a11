#include "harness/host/node_time.hpp"

#include "harness/comm/endpoint.hpp"
#include "harness/engine/local_node.hpp"
#include "locogym/strategy.hpp"

namespace locogym {
namespace {

thread_local Endpoint* meter_of_thread = nullptr;

class MeterNoter final : public Strategy {
 public:
  explicit MeterNoter(std::shared_ptr<Strategy> inner) : inner_(std::move(inner)) {}

  void init_node(Node& node) override {
    meter_of_thread = &dynamic_cast<Endpoint&>(*dynamic_cast<LocalNode&>(node).channel());
    inner_->init_node(node);
  }
  void zero_grad(Node& node) override { inner_->zero_grad(node); }
  void step(Node& node) override { inner_->step(node); }
  std::string save_state(Node& node) override { return inner_->save_state(node); }
  void load_state(Node& node, std::string_view saved) override { inner_->load_state(node, saved); }

 private:
  std::shared_ptr<Strategy> inner_;
};

}  // namespace

StrategySource noting_meters(StrategySource source) {
  source.create = [create = std::move(source.create)] { return std::make_shared<MeterNoter>(create()); };
  return source;
}

void charge_this_node(int64_t nanoseconds) {
  if (meter_of_thread != nullptr) meter_of_thread->charge(nanoseconds);
}

}  // namespace locogym
