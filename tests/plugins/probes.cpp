// Strategies for the command-line tests. Most go wrong in one way, at one node and step.

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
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
void crash(Node& node) { *reinterpret_cast<volatile int64_t*>(node.rank() + 8L) = 0; }
void overflow_stack(Node& node) {
  if (node.rank() >= 0) overflow_stack(node);
  node.log("never", 0);
}
void give_up(Node& /*node*/) { std::abort(); }
void vanish(Node& /*node*/) { std::raise(SIGKILL); }
void oversize(Node& node) { node.comm().all_reduce(at::ones({1}).expand({int64_t{1} << 35U})); }
void hoard(Node& /*node*/) { at::empty({int64_t{1} << 33U}); }
void hang(Node& /*node*/) { std::this_thread::sleep_for(std::chrono::hours(1)); }
void dawdle(Node& /*node*/) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); }
void chatter(Node& /*node*/) { std::puts("the probe's chatter"); }
void interrupt(Node& /*node*/) { std::raise(SIGINT); }
void extra_call(Node& node) { node.comm().all_reduce(at::ones({4})); }
void other_size(Node& node) { node.comm().all_reduce(at::ones({5})); }

// Keeps something of every kind in flight between steps: a message that is not yet received, a receive
// that is not yet met, a finished collective, and one that only node 0 has started.
class Gossip final : public locogym::CommunicationModule {
 public:
  explicit Gossip(Options& options)
      : hides_work_(options.flag("hides_work", false, "keep a Work where no checkpoint sees it")),
        interrupt_step_(
            options.integer("interrupt", -1, {}, "the step at which the last node raises SIGINT")) {}

  void init_node(Node& node) override {
    node.comm().send(node.flat_parameters(), (node.rank() + 1) % node.num_nodes());
    node.pending("mean") = node.comm().start_all_reduce(node.flat_parameters(), locogym::Reduce::mean);
  }

  void communicate(Node& node) override {
    const at::Tensor weights = node.flat_parameters();
    const locogym::Communicator& comm = node.comm();
    const int next = (node.rank() + 1) % node.num_nodes();
    const at::Tensor received = at::empty_like(weights);
    comm.recv(received, locogym::kAnySource);
    weights.lerp_(received, 0.3).lerp_(node.pending("mean").wait(), 0.1);
    comm.send(weights, next);

    if (node.local_step() % 2 == 0) {
      node.pending("late") =
          comm.start_recv(weights, (node.rank() + node.num_nodes() - 1) % node.num_nodes(), 1);
    } else {
      comm.send(weights * 0.5, next, 1);
      weights.lerp_(node.pending("late").wait() * 2, 0.1);
    }
    if (node.rank() == 0 || node.rank() == node.num_nodes() - 1) meet_lopsidedly(node);
    node.pending("mean") = comm.start_all_reduce(weights, locogym::Reduce::mean);
    if (hides_work_) hidden_ = comm.start_barrier();
    if (node.local_step() == interrupt_step_ && next == 0) std::raise(SIGINT);
  }

 private:
  static void meet_lopsidedly(Node& node) {
    const bool is_even_step = node.local_step() % 2 == 0;
    if (is_even_step == (node.rank() == 0)) {
      node.pending("pair") = node.comm()
                                 .subgroup({node.num_nodes() - 1, 0})
                                 .start_all_reduce(node.flat_parameters(), locogym::Reduce::mean);
    }
    if (!is_even_step) node.flat_parameters().lerp_(node.pending("pair").wait(), 0.2);
  }

  bool hides_work_;
  int64_t interrupt_step_;
  locogym::Work hidden_;
};

// Declares a range of its own, and replaces its optimizer's.
class Searcher final : public locogym::CommunicationModule {
 public:
  explicit Searcher(Options& options) {
    using locogym::SearchRange;
    const std::string slip =
        options.choice("slip", "none", {"none", "unread", "falling"}, "what it gets wrong");
    options.search("optimizer.lr", SearchRange::logarithmic(1e-3, 0.1));
    if (slip != "unread") options.positive("every", 1, "unused");
    options.search("every", SearchRange::linear(slip == "falling" ? 4 : 1, 3));
  }
};

// Waits until the file `gate` exists, so that a test can act on a run that is under way. The file
// waiting-PID says that it has got there.
class Gated final : public locogym::CommunicationModule {
 public:
  explicit Gated(Options& options) : step_(options.integer("step", 1, {}, "from which it waits")) {}

  void communicate(Node& node) override {
    if (node.local_step() < step_) return;
    if (node.rank() == 0) std::ofstream("waiting-" + std::to_string(getpid())).flush();
    while (!std::filesystem::exists("gate")) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

 private:
  int64_t step_;
};

// It writes the weights on a second stream, which has not waited for the first.
void race(Node& node) {
  const at::Device device = node.flat_parameters().device();
  const c10::StreamGuard elsewhere(
      c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device));
  node.flat_parameters().mul_(1);
}

void peek(Node& node) { node.log("first", node.flat_parameters()[0].item<double>()); }

// Node 1 starts each step from the weights with which node 0 ends it, so their passes cannot be together.
class Relay final : public locogym::CommunicateOptimizeStrategy {
 public:
  using CommunicateOptimizeStrategy::CommunicateOptimizeStrategy;

  void zero_grad(Node& node) override {
    CommunicateOptimizeStrategy::zero_grad(node);
    if (node.rank() == 1) node.comm().recv(node.flat_parameters(), 0);
  }
  void step(Node& node) override {
    CommunicateOptimizeStrategy::step(node);
    if (node.rank() == 0) node.comm().send(node.flat_parameters(), 1);
  }
};

struct Follower final : locogym::CommunicationModule {
  explicit Follower(Options& /*options*/) {}
  void communicate(Node& node) override { node.comm().broadcast(node.flat_parameters(), 0); }
};

}  // namespace

LOCOGYM_STRATEGY("follows-node0", locogym::communicate_optimize<Follower>)
LOCOGYM_STRATEGY("races", locogym::communicate_optimize<Misbehaving<race>>)
LOCOGYM_STRATEGY("peeks", locogym::communicate_optimize<Misbehaving<peek>>)
LOCOGYM_STRATEGY("relays", locogym::make<Relay>)
LOCOGYM_STRATEGY("searches", locogym::communicate_optimize<Searcher>)
LOCOGYM_STRATEGY("gated", locogym::communicate_optimize<Gated>)
LOCOGYM_STRATEGY("throws", locogym::communicate_optimize<Misbehaving<throw_error>>)
LOCOGYM_STRATEGY("refuses", locogym::communicate_optimize<Misbehaving<refuse>>)
LOCOGYM_STRATEGY("poisons", locogym::communicate_optimize<Misbehaving<poison>>)
LOCOGYM_STRATEGY("crashes", locogym::communicate_optimize<Misbehaving<crash>>)
LOCOGYM_STRATEGY("overflows", locogym::communicate_optimize<Misbehaving<overflow_stack>>)
LOCOGYM_STRATEGY("aborts", locogym::communicate_optimize<Misbehaving<give_up>>)
LOCOGYM_STRATEGY("vanishes", locogym::communicate_optimize<Misbehaving<vanish>>)
LOCOGYM_STRATEGY("oversize", locogym::communicate_optimize<Misbehaving<oversize>>)
LOCOGYM_STRATEGY("crashes-at-once", [](Options&) -> std::unique_ptr<locogym::Strategy> { std::abort(); })
LOCOGYM_STRATEGY("hangs", locogym::communicate_optimize<Misbehaving<hang>>)
LOCOGYM_STRATEGY("hoards", locogym::communicate_optimize<Misbehaving<hoard>>)
LOCOGYM_STRATEGY("dawdles", locogym::communicate_optimize<Misbehaving<dawdle>>)
LOCOGYM_STRATEGY("chatters", locogym::communicate_optimize<Misbehaving<chatter>>)
LOCOGYM_STRATEGY("interrupts", locogym::communicate_optimize<Misbehaving<interrupt>>)
LOCOGYM_STRATEGY("gossips", locogym::communicate_optimize<Gossip>)
LOCOGYM_STRATEGY("extra-call", locogym::communicate_optimize<Misbehaving<extra_call>>)
LOCOGYM_STRATEGY("other-size", locogym::communicate_optimize<Misbehaving<other_size>>)
