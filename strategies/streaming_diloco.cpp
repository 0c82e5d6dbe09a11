// "Streaming DiLoCo with overlapping communication", arXiv 2501.18512.
//
// Rule: the model is dealt into P fragments. After pH/P + kH steps (k ≥ 1), fragment p starts sending
//   Δ = φ − θ. `delay` steps later the mean is awaited, the outer optimizer steps φ, and
//   θ ← alpha·θ + (1 − alpha)·φ. Training goes on in between.
// Cost: every H/P steps, an all-gather of d/2P bytes plus 4 for each 256 values; without the codec, an
//   all-reduce of 4d/P.
// Departures: Δ is taken from φ, as in torchft. Tensors outside any block are dealt out one by one.
// Unverified: delay = 1 and alpha = 0.5 as the paper's defaults, and the codec's scaling and rounding.

#include <fmt/format.h>

#include "locogym/codecs.hpp"
#include "locogym/fragment.hpp"
#include "locogym/outer_loop.hpp"

namespace locogym::strategies {
namespace {

class StreamingDiloco final : public CommunicationModule {
 public:
  explicit StreamingDiloco(Options& options)
      : period_(options.positive("H", 30, "steps between a fragment's rounds")),
        count_(options.positive("fragments", 2, "parts of the model, which take turns")),
        delay_(options.integer("delay", 1, Range::at_least(0),
                               "steps of training while a fragment is in flight")),
        alpha_(options.number("alpha", 0.5, Range::between(0, 1), "weight of the local copy when merging")),
        quantised_(options.choice("codec", "e3m0", {"e3m0", "none"}, "four-bit floats, or dense values") ==
                   "e3m0"),
        wire_(Wire::beside_codec(options, quantised_)),
        outer_(outer_optimizer_spec(options, "sgd:lr=0.4,momentum=0.9,nesterov=true")),
        scores_anchors_(scores_outer_weights(options)) {
    if (period_ % count_ != 0) options.refuse("H", fmt::format("must be a multiple of fragments={}", count_));
    if (delay_ >= period_ / count_) {
      options.refuse("delay", fmt::format("must be below H/fragments, which is {}", period_ / count_));
    }
    std::vector<std::string> periods;  // that these fragments and this delay allow
    for (const int multiple : {1, 2, 3, 5, 8, 13, 25})
      periods.push_back(std::to_string(multiple * count_ * (delay_ + 1)));
    options.search("H", SearchRange::among(periods));
    options.search("alpha", SearchRange::linear(0, 0.9));
  }

  void init_node(Node& node) override {
    int loose_tensors = 0;
    for (const Parameter& parameter : node.parameters()) {
      fragments_[(parameter.block >= 0 ? parameter.block : loose_tensors++) % count_].add(parameter);
    }
    for (auto& [index, fragment] : fragments_) {
      fragment.anchor = node.state(fmt::format("fragment{}.anchor", index), fragment.weights());
      fragment.optimizer =
          outer_.build(node, fmt::format("fragment{}.outer_optimizer", index), fragment.parameters());
    }
    score_anchors(node);
  }

  void communicate(Node& node) override {
    Work& in_flight = node.pending("fragment");
    if (const Stream* due = due_after(node.local_step() + 1)) {
      const at::Tensor delta = due->anchor - due->weights();
      in_flight = quantised_ ? node.comm().start_all_gather(E3m0().encode(delta, node.random()))
                             : wire_.start_average(node.comm(), delta);
    }
    if (const Stream* due = due_after(node.local_step() + 1 - delay_)) {
      merge(*due, in_flight);
      score_anchors(node);
    }
  }

 private:
  struct Stream : Fragment {
    at::Tensor anchor;
    std::unique_ptr<Optimizer> optimizer;
  };

  // The fragment that starts sending once this many steps are done, if any.
  [[nodiscard]] const Stream* due_after(int64_t steps) const {
    const int64_t spacing = period_ / count_;
    const auto found = fragments_.find(steps % period_ / spacing);
    return steps >= period_ && steps % spacing == 0 && found != fragments_.end() ? &found->second : nullptr;
  }

  void merge(const Stream& fragment, Work& in_flight) const {
    const at::Tensor delta = quantised_ ? at::empty_like(fragment.anchor) : wire_.unpack(in_flight.wait());
    if (quantised_) in_flight.wait_folded(delta, mean_of_decoded(E3m0()));
    fragment.optimizer->step(fragment.anchor, delta, 1);
    const std::vector<at::Tensor> anchors = fragment.split(fragment.anchor);
    for (size_t i = 0; i < anchors.size(); ++i) {
      fragment.parameters()[i].value.view({-1}).mul_(alpha_).add_(anchors[i], 1 - alpha_);
    }
  }

  void score_anchors(Node& node) const {
    if (!scores_anchors_) return;
    const at::Tensor all = at::empty_like(node.flat_parameters());
    for (const auto& [index, fragment] : fragments_) {
      const std::vector<at::Tensor> anchors = fragment.split(fragment.anchor);
      for (size_t i = 0; i < anchors.size(); ++i)
        fragment.parameters()[i].in(all).view({-1}).copy_(anchors[i]);
    }
    node.score(all);
  }

  int period_;
  int count_;
  int64_t delay_;
  double alpha_;
  bool quantised_;
  Wire wire_;
  OptimSpec outer_;
  bool scores_anchors_;
  std::map<int64_t, Stream> fragments_;  // by index; one that got no tensor is left out
};

}  // namespace

LOCOGYM_STRATEGY("streaming-diloco", communicate_optimize<StreamingDiloco>,
                 "DiLoCo a fragment at a time, in four bits, while training goes on")
LOCOGYM_MODULE("streaming-diloco", make<StreamingDiloco>, "DiLoCo a fragment at a time, without blocking")

}  // namespace locogym::strategies
