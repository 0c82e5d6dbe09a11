#include "locogym/outer_loop.hpp"

namespace locogym {

OptimSpec outer_optimizer_spec(Options& options, std::string_view default_optimizer) {
  OptimSpec spec(options, "outer_optimizer", OptimSpec(default_optimizer));
  if (spec.name != "sgd") return spec;
  // Momentum lengthens a step, so without it the rate must be higher.
  options.search("outer_optimizer.lr", SearchRange::logarithmic(0.4, spec.momentum > 0 ? 2 : 4));
  if (spec.momentum > 0) options.search("outer_optimizer.momentum", SearchRange::linear(0.1, 0.95));
  return spec;
}

bool scores_outer_weights(Options& options) {
  return options.choice("score", "replicas", {"replicas", "outer"},
                        "what is evaluated: the nodes' weights, or φ") == "outer";
}

void OuterLoop::init_node(Node& node) {
  anchor_ = node.state("anchor", node.flat_parameters());
  optimizer_ = spec_.build(node, "outer_optimizer", node.parameters());
  if (is_scored_) node.score(anchor_);
}

RoundAverage::RoundAverage(Options& options, double default_error_decay)
    : codec_name_(
          options.choice("codec", "none", {"none", "2bit", "2bit-uniform"}, "how a round is compressed")),
      wire_(Wire::beside_codec(options, codec_name_ != "none")) {
  // With an error_decay set, there must be a codec; and with a wire, none.
  if (!options.given("error_decay") && wire_.is_exact())
    options.search("codec", SearchRange::among({"none", "2bit"}));
  if (codec_name_ != "none") {
    error_decay_ = options.number("error_decay", default_error_decay, Range::between(0, 1),
                                  "share of the codec's error that is carried over");
  } else if (options.given("error_decay")) {
    options.refuse("error_decay", "has no effect without a codec; add codec=2bit");
  }
}

void RoundAverage::init_node(Node& node) {
  if (codec_name_ == "none") return;
  codec_.emplace(sizes_of(node.parameters()),
                 codec_name_ == "2bit" ? TwoBit::Levels::centroid : TwoBit::Levels::uniform);
  feedback_ = ErrorFeedback(node, "error", node.flat_parameters(), error_decay_);
}

void RoundAverage::average(Node& node, const at::Tensor& values) {
  if (!codec_) return wire_.average(node.comm(), values);
  Work started = start(node, values);
  finish(started, values);
}

Work RoundAverage::start(Node& node, const at::Tensor& values) {
  return codec_ ? node.comm().start_all_gather(feedback_.encode(*codec_, values, node.random()))
                : wire_.start_average(node.comm(), values);
}

void RoundAverage::finish(Work& started, const at::Tensor& values) const {
  if (codec_) {
    started.wait_folded(values, mean_of_decoded(*codec_));
  } else {
    values.copy_(wire_.unpack(started.wait()));
  }
}

}  // namespace locogym
