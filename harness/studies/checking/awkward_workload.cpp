#include "harness/studies/checking/awkward_workload.hpp"

#include "harness/engine/streams.hpp"

namespace locogym {
namespace {

constexpr const char* kUnusedTensor = "awkward.unused.weight";

class AwkwardWorkload final : public Workload {
 public:
  explicit AwkwardWorkload(const Layout& model) {
    std::vector<TensorSpec> specs;
    for (const Layout::Entry& entry : model.entries()) specs.push_back(entry.spec);
    const auto add = [&](const char* name, std::vector<int64_t> shape,
                         TensorKind kind = TensorKind::parameter) {
      const Role role = shape.size() >= 2 ? Role::hidden : Role::vector;
      specs.push_back({.name = name,
                       .shape = std::move(shape),
                       .kind = kind,
                       .role = role,
                       .initialise = [](const at::Tensor& tensor, Random& random) {
                         tensor.copy_(random.normal(tensor.sizes()) * 0.02);
                       }});
    };
    add("awkward.scalar", {});
    add("awkward.single", {1});
    add("awkward.prime.weight", {67, 64});
    add("awkward.prime.bias", {67});
    add("awkward.thin.weight", {2, 100});
    add("awkward.convolution.weight", {8, 3, 3, 3});
    add(kUnusedTensor, {4, 4});
    add("awkward.frozen", {5}, TensorKind::frozen);
    add("awkward.statistic", {5}, TensorKind::buffer);
    add("awkward.count", {}, TensorKind::counter);
    layout_ = std::make_shared<Layout>(specs);
  }

  [[nodiscard]] const Layout& layout() const override { return *layout_; }
  [[nodiscard]] Weights initial_weights() const override { return Weights::initial(layout_, 0); }

  TrainingScore compute_gradients(Replica& replica, int node, int64_t step) const override {
    Random random = random_stream(0, Stream::batches, node, step);
    for (const int slot : layout_->slots(TensorKind::parameter)) {
      const TensorSpec& spec = layout_->entries()[slot].spec;
      if (spec.name != kUnusedTensor) replica.gradient(slot).add_(random.normal(spec.shape), 0.01);
    }
    return {at::zeros({})};
  }

 private:
  std::shared_ptr<const Layout> layout_;
};

}  // namespace

std::shared_ptr<const Workload> awkward_workload(const Layout& model) {
  return std::make_shared<AwkwardWorkload>(model);
}

}  // namespace locogym
