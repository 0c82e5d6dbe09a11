#pragma once

#include "harness/engine/training.hpp"
#include "locogym/strategy.hpp"

namespace locogym::test {

// Node i's gradient is i + 1 everywhere. Its forward pass sets `mean` to ±5 and `seen` to 10i + 7.
class Toy final : public Workload {
 public:
  Toy()
      : layout_(std::make_shared<Layout>(
            std::vector<TensorSpec>{{.name = "table", .shape = {4, 2}, .kind = TensorKind::row_sparse},
                                    {.name = "w", .shape = {2}, .aliases = {"tied"}},
                                    {.name = "ice", .shape = {3}, .kind = TensorKind::frozen},
                                    {.name = "unused",
                                     .shape = {3},
                                     .initialise = [](const at::Tensor& t, Random&) { t.fill_(0.1); }},
                                    {.name = "mean", .shape = {}, .kind = TensorKind::buffer},
                                    {.name = "seen", .shape = {}, .kind = TensorKind::counter}})) {}

  [[nodiscard]] const Layout& layout() const override { return *layout_; }
  [[nodiscard]] Weights initial_weights() const override { return Weights::initial(layout_, 0); }
  TrainingScore compute_gradients(Replica& replica, int node, int64_t step) const override {
    replica.gradient(1).add_(node + 1);
    replica.add_row_gradients(0, at::tensor({step % 4, int64_t{0}, step % 4}), at::ones({3, 2}));
    replica.leaf(4).fill_(node % 2 == 0 ? 5 : -5);
    replica.leaf(5).fill_(10 * node + 7);
    return {at::scalar_tensor(node)};
  }
  [[nodiscard]] int64_t validation_batches() const override { return 2; }
  [[nodiscard]] BatchScore validate(const Weights& weights, int64_t batch) const override {
    const auto value = [&](int slot) { return weights.view(slot).flatten()[0].item<double>(); };
    return {value(1) + 100 * value(4) + static_cast<double>(batch), value(5), batch == 0 ? 3.0 : 1.0};
  }

 private:
  std::shared_ptr<const Layout> layout_;
};

class Scripted : public Strategy {
 public:
  explicit Scripted(std::function<void(Node&)> step) : step_(std::move(step)) {}
  void zero_grad(Node& node) override { node.zero_touched_gradients(); }
  void step(Node& node) override { step_(node); }

 private:
  std::function<void(Node&)> step_;
};

struct Heard final : results::RunObserver {
  void on_step(const results::StepRecord& record) override { steps.push_back(record); }
  void on_evaluation(const results::Evaluation& result, double /*wall_seconds*/) override {
    evaluations.push_back(evaluation = result);
  }

  std::vector<results::StepRecord> steps;
  std::vector<results::Evaluation> evaluations;
  results::Evaluation evaluation;  // the last
  TrainingResult result;
};

}  // namespace locogym::test
