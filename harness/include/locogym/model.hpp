#pragma once

#include <ATen/ATen.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "locogym/dataset.hpp"
#include "locogym/plugin.hpp"
#include "locogym/random.hpp"
#include "locogym/role.hpp"

namespace locogym {

enum class TensorKind : uint8_t {
  parameter,
  row_sparse,  // a 2-D parameter read through Pass::rows(), of which a batch touches few rows
  frozen,      // a weight that is not trained; no strategy sees it
  buffer,      // fp32 state that the forward pass may update, such as BatchNorm statistics
  counter,     // an int64 buffer, never averaged
};

// One tensor of a model. Declare a tied weight once, and use it twice.
struct TensorSpec {
  std::string name;
  std::vector<int64_t> shape;
  TensorKind kind = TensorKind::parameter;
  Role role = Role::vector;
  int block = -1;
  // Fills a zeroed CPU tensor with its start values. Without one it stays zero.
  std::function<void(const at::Tensor&, Random&)> initialise{};
  std::vector<std::string> aliases{};
};

// A declared tensor's place in Model::tensors().
struct Slot {
  int index = -1;
};

// One forward pass: a batch and the replica to run it on, both on the same device.
class Pass {
 public:
  virtual ~Pass() = default;

  [[nodiscard]] virtual const Batch& batch() const = 0;
  // When false, the pass must change nothing: several may share one replica.
  [[nodiscard]] virtual bool training() const = 0;
  // This node's stream for this step and micro-batch, for dropout.
  virtual Random& random() = 0;

  // In training, a parameter is an autograd leaf whose gradient accumulates in the flat buffer.
  virtual const at::Tensor& weight(Slot slot) = 0;
  // [ids, width] of a row-sparse table. In training the rows are noted as touched, and whatever
  // gradient the result has after backward() is added to theirs.
  virtual at::Tensor rows(Slot table, const at::Tensor& ids) = 0;
  // For a hand-written backward pass to add to.
  virtual const at::Tensor& gradient(Slot slot) = 0;
};

struct Score {
  at::Tensor loss;        // a scalar: the mean over the batch
  at::Tensor accuracy{};  // a scalar in [0, 1], for a classifier
};

// A network without weights of its own: the constructor declares its tensors, and each pass brings a
// replica of them. One object serves all nodes at once, so its methods must not change it.
class Model {
 public:
  virtual ~Model() = default;

  [[nodiscard]] const std::vector<TensorSpec>& tensors() const { return tensors_; }
  [[nodiscard]] virtual SampleShape sample_shape() const { return {}; }
  // Of a forward and backward pass, for pricing a run at a given TFLOP/s; 0 if it is not known.
  [[nodiscard]] virtual double flops_a_sample() const { return 0; }

  virtual Score forward(Pass& pass) const = 0;
  // Adds the gradient of scale × loss to the replica's, and returns the unscaled loss. By default
  // it is autograd through forward().
  virtual at::Tensor backward(Pass& pass, double scale) const;

 protected:
  Slot declare(TensorSpec spec);

 private:
  std::vector<TensorSpec> tensors_;
};

// A second base for a Model that can take the training passes of many nodes on a GPU as one pass.
class Stackable {
 public:
  virtual ~Stackable() = default;

  [[nodiscard]] virtual bool stacks() const { return true; }
  // [nodes]: what forward() would give each as its loss. Every weight but the frozen has a leading axis of
  // nodes, and the batch holds their equal shares one after another. The device's default generator is seeded
  // for this pass, so at::dropout and fused attention may draw from it.
  virtual at::Tensor stacked_losses(Pass& pass, int64_t nodes) const = 0;
};

// As at::dropout in training, but drawing from `random`, so that a run can be repeated.
at::Tensor dropout(const at::Tensor& x, double share, Random& random);

}  // namespace locogym
