#include "harness/live/live_clock.hpp"

#include <fmt/format.h>

#include "harness/engine/failure.hpp"
#include "harness/live/live_carrier.hpp"

namespace locogym {
namespace {

// What one participant's thread does, through all its failures and returns.
class Career {
 public:
  Career(Simulation& simulation, const Stage& stage, const LivePlan& plan, int rank,
         const DeviceStream& stream)
      : simulation_(simulation),
        stage_(stage),
        last_step_(plan.ends_at_steps ? stage.plan.steps : INT64_MAX),
        own_(simulation.participant(rank)),
        stream_(stream),
        carrier_(simulation, stage, plan, rank, stream) {}

  void run() {
    blame_node(
        own_.rank, [&] { own_.is_server ? serve() : train(); },
        [&] { return Whereabouts{own_.is_server, has_begun_ ? carrier_.step() : -1, simulation_.now()}; });
  }

 private:
  [[noreturn]] void serve() {
    carrier_.pause({Pause::Kind::idle});
    NodeRunner& runner = initialise();
    report(runner, 0, /*has_stepped=*/false);
    for (int64_t turn = 0;; ++turn) {
      runner.serve(turn);
      report(runner, turn + 1, /*has_stepped=*/true);
      carrier_.count_poll();
    }
  }

  [[noreturn]] void train() {
    for (bool is_down = false;; is_down = true) {
      try {
        if (is_down) await_return();
        live();
      } catch (const NodeFails&) {  // NOLINT(bugprone-empty-catch): it is down from here
      }
    }
  }

  void await_return() {
    stream_.synchronise();
    stage_.crew.runners[own_.rank].reset();
    own_.last_partial_step = -1;
    simulation_.leave(own_, {Pause::Kind::idle}, stream_);
    simulation_.await_wave(own_);
  }

  [[noreturn]] void live() {
    int64_t step = own_.first_step;
    carrier_.set_step(step);
    NodeRunner& runner = initialise();
    if (const std::optional<Inheritance> inheritance = std::exchange(own_.inheritance, std::nullopt)) {
      take_over(runner, *inheritance->handover, inheritance->calls);
    } else if (own_.failures > 0 && abilities_of(runner.strategy()).rejoins_itself) {
      runner.rejoin(step);
    }
    report(runner, step, /*has_stepped=*/false);
    while (true) {
      rest(runner, step);
      runner.begin_step(step);
      carrier_.leave({Pause::Kind::pass});
      runner.pass_alone(stage_.workload);
      carrier_.await_wave();
      runner.end_step();
      report(runner, ++step, /*has_stepped=*/true);
    }
  }

  NodeRunner& initialise() {
    NodeRunner& runner = stage_.seat(own_.rank, stream_, carrier_);
    if (own_.failures == 0) {
      if (!own_.is_server) own_.shown = runner.weights().clone();
    } else if (!stream_.device().is_cpu()) {  // where the replica outlives the runner
      copy_weights(*stage_.plan.start, runner.weights());
      runner.node().flat_gradients().zero_();
      runner.node().replica().forget_touched_rows();
    }
    if (const at::Tensor fetched = std::exchange(own_.fetched, {}); fetched.defined())
      runner.weights().parameters.copy_(fetched);
    std::shared_ptr<Strategy> strategy = stage_.make_strategy({runner.node(), runner.endpoint()});
    if (own_.rank == 0 && own_.failures == 0) simulation_.learn(abilities_of(*strategy));
    carrier_.begin_init();
    runner.init(std::move(strategy));
    carrier_.end_init(/*keeps_receives=*/!own_.inheritance);
    has_begun_ = true;
    return runner;
  }

  static void copy_weights(const Weights& from, const Weights& to) {
    for (const auto region : {&Weights::parameters, &Weights::buffers, &Weights::counters}) {
      if ((to.*region).numel() > 0) (to.*region).copy_(from.*region);
    }
  }

  // In mid-step a strategy may use its weights' memory for anything, so evaluations get a copy.
  void report(NodeRunner& runner, int64_t step, bool has_stepped) {
    Simulation::obey(own_);
    if (!own_.is_server) {
      copy_weights(runner.weights(), own_.shown);
      const at::Tensor named = runner.node().named();
      own_.named = named.defined() ? named.clone() : named;
    }
    if (!stream_.device().is_cpu()) {
      runner.set_weights_finite(runner.weights().parameters.isfinite().all());
      stream_.synchronise();
    }
    own_.boundaries.push_back({step, has_stepped, runner.take_report(), runner.not_finite()});
    carrier_.set_step(step);
  }

  // Between two steps, or for good after the last.
  void rest(NodeRunner& runner, int64_t step) {
    const bool is_finished = step >= last_step_;
    if (!is_finished && !simulation_.wants_a_peer()) return;
    while (true) {
      carrier_.pause({is_finished ? Pause::Kind::finished : Pause::Kind::boundary});
      if (own_.order != Order::hand_over) return;
      try {
        own_.handover = std::make_shared<const Handover>(hand_over(runner));
      } catch (const std::runtime_error& error) {
        throw std::runtime_error(fmt::format(
            "a returning node is to copy what a checkpoint would save of it, but {}", error.what()));
      }
    }
  }

  Simulation& simulation_;
  const Stage& stage_;
  int64_t last_step_;
  Participant& own_;
  DeviceStream stream_;
  LiveCarrier carrier_;
  bool has_begun_ = false;
};

class LiveClock final : public Pacing {
 public:
  LiveClock(LivePlan plan, int nodes) : plan_(std::move(plan)), nodes_(nodes) {}

  [[nodiscard]] bool is_live() const override { return true; }
  [[nodiscard]] int servers() const override { return plan_.network.most_servers(nodes_); }

  void open(const Stage& stage) override {
    simulation_.emplace(stage, plan_);
    careers_.resize(nodes_ + servers());
  }

  void drive(const Stage& stage, int node, const DeviceStream& stream) override {
    careers_[node] = std::make_unique<Career>(*simulation_, stage, plan_, node, stream);
    careers_[node]->run();
  }

  [[nodiscard]] std::vector<Weights> final_weights(const Crew& /*crew*/) const override {
    std::vector<Weights> all;
    all.reserve(nodes_);
    for (int node = 0; node < nodes_; ++node) all.push_back(simulation_->roster()[node].shown);
    return all;
  }

 private:
  LivePlan plan_;
  int nodes_;
  std::optional<Simulation> simulation_;
  std::vector<std::unique_ptr<Career>> careers_;  // the runners use their carriers to the last
};

}  // namespace

std::shared_ptr<Pacing> live_clock(const LivePlan& plan, int nodes) {
  return std::make_shared<LiveClock>(plan, nodes);
}

}  // namespace locogym
