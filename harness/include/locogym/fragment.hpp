#pragma once

#include "locogym/node.hpp"

namespace locogym {

// Some of a node's parameters, which travel as one vector.
class Fragment {
 public:
  void add(const Parameter& parameter);

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] int64_t size() const { return size_; }

  // A copy, [size].
  [[nodiscard]] at::Tensor weights() const;
  // Views of [..., size], one for each parameter.
  [[nodiscard]] std::vector<at::Tensor> split(const at::Tensor& values) const;
  void overwrite(const at::Tensor& weights) const;

 private:
  std::vector<Parameter> parameters_;
  int64_t size_ = 0;
};

// Deals the node's tensors, largest first, into the lightest of `count` fragments. There are fewer if it has
// fewer tensors.
std::vector<Fragment> balanced_fragments(Node& node, int count);

}  // namespace locogym
