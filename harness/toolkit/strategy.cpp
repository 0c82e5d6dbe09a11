#include "locogym/strategy.hpp"

#include <fmt/format.h>

namespace locogym {
namespace {

// The node as a later module of a stack sees it: the names that it chooses gain a prefix.
class PrefixedNode final : public Node {
 public:
  PrefixedNode(Node& node, size_t position) : node_(node), prefix_(fmt::format("module{}.", position)) {}

  [[nodiscard]] int rank() const override { return node_.rank(); }
  [[nodiscard]] int num_nodes() const override { return node_.num_nodes(); }
  [[nodiscard]] int64_t local_step() const override { return node_.local_step(); }
  [[nodiscard]] int64_t max_steps() const override { return node_.max_steps(); }
  [[nodiscard]] int64_t shard_size() const override { return node_.shard_size(); }
  [[nodiscard]] bool prefers_bf16() const override { return node_.prefers_bf16(); }
  std::span<Parameter> parameters() override { return node_.parameters(); }
  at::Tensor& flat_parameters() override { return node_.flat_parameters(); }
  at::Tensor& flat_gradients() override { return node_.flat_gradients(); }
  at::Tensor& dense_parameters() override { return node_.dense_parameters(); }
  at::Tensor& dense_gradients() override { return node_.dense_gradients(); }
  at::Tensor touched_rows(const Parameter& table) override { return node_.touched_rows(table); }
  void zero_touched_gradients() override { node_.zero_touched_gradients(); }
  void adopt_rebound() override { node_.adopt_rebound(); }
  std::span<Buffer> buffers() override { return node_.buffers(); }
  at::Tensor& flat_buffers() override { return node_.flat_buffers(); }
  Communicator& comm() override { return node_.comm(); }
  Random& random() override { return node_.random(); }
  Random& shared_random() override { return node_.shared_random(); }
  void report_learning_rate(double rate) override { node_.report_learning_rate(rate); }

  void log(std::string_view name, double value) override { node_.log(own(name), value); }
  void log_tensor(std::string_view name, const at::Tensor& value) override {
    node_.log_tensor(own(name), value);
  }
  at::Tensor state(std::string_view name, const at::Tensor& initial) override {
    return node_.state(own(name), initial);
  }
  int64_t& counter(std::string_view name) override { return node_.counter(own(name)); }
  Work& pending(std::string_view name) override { return node_.pending(own(name)); }

 private:
  [[nodiscard]] std::string own(std::string_view name) const { return prefix_ + std::string(name); }

  Node& node_;
  std::string prefix_;
};

}  // namespace

std::vector<std::string> module_names() {
  std::vector<std::string> names;
  for (const Component& component : registered_components()) {
    if (std::holds_alternative<ModuleFactory>(component.factory) &&
        std::ranges::count(names, component.name) == 0)
      names.push_back(component.name);
  }
  return names;
}

std::unique_ptr<CommunicationModule> module_named(const std::string& name, Options& options) {
  for (const Component& component : registered_components()) {
    const auto* factory = std::get_if<ModuleFactory>(&component.factory);
    if (factory != nullptr && component.name == name) return (*factory)(options);
  }
  throw UsageError(fmt::format("unknown module '{}'. {}", name, suggest(name, module_names())));
}

CommunicateOptimizeStrategy::CommunicateOptimizeStrategy(Options& options, const StepDefaults& defaults)
    : local_step_(options, defaults) {}

CommunicateOptimizeStrategy::~CommunicateOptimizeStrategy() = default;

void CommunicateOptimizeStrategy::add(std::unique_ptr<CommunicationModule> module) {
  modules_.push_back(std::move(module));
}

void CommunicateOptimizeStrategy::init_node(Node& node) {
  local_step_.init_node(node);
  for (size_t i = 0; i < modules_.size(); ++i) {
    module_views_.push_back(i == 0 ? nullptr : std::make_unique<PrefixedNode>(node, i));
  }
  for_each_module(node, &CommunicationModule::init_node);
}

void CommunicateOptimizeStrategy::step(Node& node) {
  for_each_module(node, &CommunicationModule::exchange_gradients);
  local_step_.step(node);
  for_each_module(node, &CommunicationModule::communicate);
}

void CommunicateOptimizeStrategy::for_each_module(Node& node, void (CommunicationModule::*call)(Node&)) {
  if (module_views_.size() != modules_.size()) {
    throw std::logic_error("add every module first, then call CommunicateOptimizeStrategy::init_node once");
  }
  for (size_t i = 0; i < modules_.size(); ++i) {
    (*modules_[i].*call)(i == 0 ? node : *module_views_[i]);
    node.adopt_rebound();
  }
}

}  // namespace locogym
