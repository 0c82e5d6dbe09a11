// A perceptron with ReLU, for labelled inputs of any shape.

#include <fmt/format.h>

#include "models/classifiers/classifier.hpp"

namespace locogym::models {
namespace {

class Mlp final : public Classifier {
 public:
  Mlp(Options& options, const DataShape& data) : Classifier(options, data) {
    const int64_t layers =
        options.integer("layers", 2, Range::between(0, 1024), "hidden layers; 0 is logistic regression");
    const int64_t width = layers > 0 ? options.positive("width", 200, "units a hidden layer") : 0;
    if (layers > 0)
      dropout_ = options.number("dropout", 0, Range::decay(), "share of hidden units dropped in training");
    int64_t inputs = c10::multiply_integers(data.input);
    for (int i = 0; i < layers; ++i)
      hidden_.push_back(
          declare_dense(fmt::format("hidden.{}", i), i, std::exchange(inputs, width), width, Role::hidden));
    head_ = declare_dense("fc", -1, inputs, data.classes, Role::head);
  }

 private:
  at::Tensor logits(Pass& pass, const at::Tensor& inputs) const override {
    at::Tensor x = inputs.reshape({inputs.size(0), -1});
    for (const Dense& layer : hidden_) {
      x = apply(pass, layer, x).relu_();
      if (pass.training()) x = locogym::dropout(x, dropout_, pass.random());
    }
    return apply(pass, head_, x);
  }

  double dropout_ = 0;
  std::vector<Dense> hidden_;
  Dense head_;
};

}  // namespace

LOCOGYM_MODEL("mlp", make<Mlp>, "a perceptron: 0.2 million parameters on MNIST")

}  // namespace locogym::models
