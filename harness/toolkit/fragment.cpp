#include "locogym/fragment.hpp"

#include <algorithm>

#include "locogym/codecs/codec.hpp"

namespace locogym {

void Fragment::add(const Parameter& parameter) {
  parameters_.push_back(parameter);
  size_ += parameter.value.numel();
}

at::Tensor Fragment::weights() const {
  std::vector<at::Tensor> parts;
  parts.reserve(parameters_.size());
  for (const Parameter& parameter : parameters_) parts.push_back(parameter.value.flatten());
  return at::cat(parts);
}

std::vector<at::Tensor> Fragment::split(const at::Tensor& values) const {
  return values.split_with_sizes(sizes_of(parameters_), -1);
}

void Fragment::overwrite(const at::Tensor& weights) const {
  const std::vector<at::Tensor> parts = split(weights);
  for (size_t i = 0; i < parts.size(); ++i) parameters_[i].value.view({-1}).copy_(parts[i]);
}

std::vector<Fragment> balanced_fragments(Node& node, int count) {
  std::vector<Parameter> tensors(node.parameters().begin(), node.parameters().end());
  std::ranges::stable_sort(tensors, std::greater(), [](const Parameter& each) { return each.value.numel(); });
  std::vector<Fragment> fragments(std::min<size_t>(count, tensors.size()));
  for (const Parameter& tensor : tensors)
    std::ranges::min_element(fragments, {}, &Fragment::size)->add(tensor);
  return fragments;
}

}  // namespace locogym
