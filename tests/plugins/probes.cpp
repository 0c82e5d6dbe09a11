// Strategies that go wrong in one way each, at one node and step.

#include <csignal>
#include <cstdio>
#include <thread>

#include "locogym/strategy.hpp"

namespace {

using locogym::Node;
using locogym::Options;

template <void (*Misbehave)(Node&)>
class Misbehaving final : public locogym::CommunicationModule {
 public:
  explicit Misbehaving(Options& options)
      : node_(options.integer("node", 1, {}, "the node that misbehaves")),
        step_(options.integer("step", 3, {}, "when; -1 for init_node")) {}

  void init_node(Node& node) override {
    if (node.rank() == node_ && step_ < 0) Misbehave(node);
  }
  void communicate(Node& node) override {
    if (node.rank() == node_ && node.local_step() == step_) Misbehave(node);
    node.comm().all_reduce(at::ones({4}));
  }

 private:
  int64_t node_;
  int64_t step_;
};

void throw_error(Node& /*node*/) { throw std::runtime_error("the probe threw \033[31m"); }
void refuse(Node& /*node*/) { throw locogym::UsageError("the probe refuses this run"); }
void poison(Node& node) { node.flat_parameters()[7] = NAN; }
void crash(Node& /*node*/) { std::raise(SIGSEGV); }
void hang(Node& /*node*/) { std::this_thread::sleep_for(std::chrono::hours(1)); }
void dawdle(Node& /*node*/) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); }
void chatter(Node& /*node*/) { std::puts("the probe's chatter"); }
void extra_call(Node& node) { node.comm().all_reduce(at::ones({4})); }
void other_size(Node& node) { node.comm().all_reduce(at::ones({5})); }

}  // namespace

LOCOGYM_STRATEGY("throws", locogym::communicate_optimize<Misbehaving<throw_error>>)
LOCOGYM_STRATEGY("refuses", locogym::communicate_optimize<Misbehaving<refuse>>)
LOCOGYM_STRATEGY("poisons", locogym::communicate_optimize<Misbehaving<poison>>)
LOCOGYM_STRATEGY("crashes", locogym::communicate_optimize<Misbehaving<crash>>)
LOCOGYM_STRATEGY("hangs", locogym::communicate_optimize<Misbehaving<hang>>)
LOCOGYM_STRATEGY("dawdles", locogym::communicate_optimize<Misbehaving<dawdle>>)
LOCOGYM_STRATEGY("chatters", locogym::communicate_optimize<Misbehaving<chatter>>)
LOCOGYM_STRATEGY("extra-call", locogym::communicate_optimize<Misbehaving<extra_call>>)
LOCOGYM_STRATEGY("other-size", locogym::communicate_optimize<Misbehaving<other_size>>)
