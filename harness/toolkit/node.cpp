#include "locogym/node.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/toolkit/channel.hpp"

namespace locogym {
namespace {

bool is_said_of(Node& asker, Question::About about, int node) {
  if (node < 0 || node >= asker.num_nodes()) {
    throw std::invalid_argument(fmt::format("{}: node {} is outside 0 to {}",
                                            Question::kNames[static_cast<size_t>(about)], node,
                                            asker.num_nodes() - 1));
  }
  return !asker.comm().channel().ask({.about = about, .node = node}).numbers.empty();
}

}  // namespace

std::vector<int> Node::nodes_up() { return comm().channel().ask({Question::About::nodes_up}).numbers; }

bool Node::is_up(int node) { return is_said_of(*this, Question::About::up, node); }

bool Node::is_in_step(int node) { return is_said_of(*this, Question::About::in_step, node); }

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
