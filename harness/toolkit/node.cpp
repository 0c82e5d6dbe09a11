#include "locogym/node.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/toolkit/channel.hpp"

namespace locogym {

std::vector<int> Node::nodes_up() { return comm().channel().ask({Question::About::nodes_up}).numbers; }

bool Node::is_in_step(int node) {
  if (node < 0 || node >= num_nodes())
    throw std::invalid_argument(fmt::format("is_in_step: node {} is outside 0 to {}", node, num_nodes() - 1));
  return !comm().channel().ask({.about = Question::About::in_step, .node = node}).numbers.empty();
}

double Node::now() { return comm().channel().ask({Question::About::now}).now; }

void Node::sleep(double seconds) {
  if (std::isnan(seconds) || seconds < 0)
    throw std::invalid_argument(fmt::format("sleep: {} is no number of seconds; give 0 or more", seconds));
  comm().channel().ask({.about = Question::About::first_done, .deadline = now() + seconds});
}

int Node::regional_server() { return comm().channel().ask({Question::About::regional_server}).numbers.at(0); }

void Node::score(const at::Tensor& weights) {
  if (!weights.defined() || weights.numel() != flat_parameters().numel() ||
      weights.scalar_type() != at::kFloat) {
    throw std::invalid_argument(fmt::format("score: it takes {} fp32 values, laid out like flat_parameters()",
                                            flat_parameters().numel()));
  }
  comm().channel().ask({.about = Question::About::score, .weights = weights.detach().reshape({-1})});
}

}  // namespace locogym
