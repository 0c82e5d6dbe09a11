// A model of tokens that multiplies by one matrix many times in a pass.

#include "locogym/model.hpp"

namespace {

class ReusesAWeight final : public locogym::Model {
 public:
  ReusesAWeight(locogym::Options& /*options*/, const locogym::DataShape& data) {
    const auto normal = [](const at::Tensor& w, locogym::Random& random) {
      w.normal_(0, 0.3, random.generator());
    };
    table_ = declare({.name = "table", .shape = {data.vocabulary, 16}, .initialise = normal});
    matrix_ = declare({.name = "matrix", .shape = {16, 16}, .initialise = normal});
  }

  [[nodiscard]] locogym::SampleShape sample_shape() const override { return {.context = 4}; }

  locogym::Score forward(locogym::Pass& pass) const override {
    at::Tensor x = at::embedding(pass.weight(table_), pass.batch().inputs.flatten());
    for (int use = 0; use < 20; ++use) x = at::linear(x, pass.weight(matrix_)).tanh();
    return {.loss =
                at::cross_entropy_loss(at::linear(x, pass.weight(table_)), pass.batch().targets.flatten())};
  }

 private:
  locogym::Slot table_, matrix_;
};

}  // namespace

LOCOGYM_MODEL("reuses-a-weight", locogym::make<ReusesAWeight>)
