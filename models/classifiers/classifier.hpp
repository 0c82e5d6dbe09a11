#pragma once

#include <string>

#include "locogym/model.hpp"

namespace locogym::models {

// What the classifiers share: layers under PyTorch's names and with its initial distributions, the loss, and
// the count of operations.
class Classifier : public Model {
 public:
  Score forward(Pass& pass) const final;
  [[nodiscard]] double flops_a_sample() const final { return 6 * multiplications_; }

 protected:
  struct Dense {
    Slot weight, bias;
  };
  // A convolution without bias, padded to keep the size apart from its stride, and then BatchNorm.
  struct NormedConvolution {
    Slot kernel, scale, shift, mean, variance, batches;
    int64_t stride = 1;
  };
  // The activations of one image, as the layers declared so far leave them.
  struct Features {
    int64_t channels, height, width;
  };

  // Throws UsageError unless the data has classes.
  Classifier(Options& options, const DataShape& data);

  // Throws UsageError unless the inputs are images with sides of `least_side` or more.
  static Features image_features(const DataShape& data, int64_t least_side);

  Dense declare_dense(const std::string& name, int block, int64_t inputs, int64_t outputs, Role role);

  struct ConvolutionSpec {
    std::string name;
    std::string norm_name;
    int block;
    int64_t channels;
    int64_t side = 3;
    int64_t stride = 1;
  };
  // Updates `features` to its output.
  NormedConvolution declare_convolution(const ConvolutionSpec& spec, Features& features);

  static at::Tensor apply(Pass& pass, const Dense& layer, const at::Tensor& x);
  static at::Tensor apply(Pass& pass, const NormedConvolution& layer, const at::Tensor& x);

  // [batch, input...] to [batch, classes]
  virtual at::Tensor logits(Pass& pass, const at::Tensor& inputs) const = 0;

 private:
  [[nodiscard]] at::Tensor augmented(const at::Tensor& images, Random& random) const;

  int64_t most_shift_;
  bool flips_;
  double multiplications_ = 0;  // of a sample's forward pass
};

}  // namespace locogym::models
