#include "harness/engine/training.hpp"

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "harness/base/messages.hpp"
#include "harness/base/text.hpp"
#include "harness/engine/failure.hpp"
#include "harness/engine/pacing.hpp"
#include "harness/engine/watchdog.hpp"

namespace locogym {
namespace {

// Owns all that the nodes' threads use, starts them, and sums up how they ended.
class Trainer {
 public:
  Trainer(TrainingPlan plan, std::shared_ptr<const Workload> workload, StrategyMaker make_strategy,
          results::RunObserver& observer)
      : plan_(std::move(plan)),
        workload_(std::move(workload)),
        make_strategy_(std::move(make_strategy)),
        pacing_(plan_.pacing ? plan_.pacing : std::make_shared<LockStep>()),
        world_(Group::world(plan_.nodes, /*harness=*/false, pacing_->servers())),
        crew_(plan_.nodes + pacing_->servers(), std::max(1, plan_.cores / plan_.threads), plan_.cluster),
        reporter_(observer, crew_.is_lead()),
        referee_(plan_, *workload_, crew_, reporter_),
        watchdog_(crew_, referee_, reporter_, plan_.timeout_seconds),
        stage_{plan_,
               *workload_,
               crew_,
               referee_,
               reporter_,
               make_strategy_,
               std::bind_front(&Trainer::seat, this)},
        nodes_to_seat_(crew_.scheduler.share().count) {
    if (!plan_.start) plan_.start = workload_->initial_weights();
    pacing_->open(stage_);
  }

  TrainingResult run() {
    if (room_.stack_bytes() < NodeThreads::usual_stack_bytes()) {
      print_once(fmt::format("to fit `ulimit -v`, each node's thread has a stack of {}",
                             format_bytes(static_cast<double>(room_.stack_bytes()))));
    }
    crew_.scheduler.start([this](int node) { run_node(node); }, [this] { crew_.exchange.on_stall(); },
                          room_.stack_bytes());
    const bool all_returned = watchdog_.watch();
    reporter_.close();
    return sum_up(all_returned);
  }

 private:
  [[nodiscard]] at::Device device_of(int node) const {
    return node < plan_.nodes ? plan_.devices[node % plan_.devices.size()] : at::kCPU;
  }

  void fill_gpus() {
    const NodeShare share = crew_.scheduler.share();
    for (int first = share.first; first < share.end(); ++first) {
      const at::Device device = device_of(first);
      if (device.is_cpu() || gpus_.contains(device)) continue;
      std::vector<int> nodes;
      for (int node = first; node < share.end(); ++node) {
        if (device_of(node) == device) nodes.push_back(node);
      }
      crew_.gpus.push_back(std::make_unique<SharedDevice>(device, std::move(nodes), *workload_, *plan_.start,
                                                          crew_.scheduler));
      gpus_[device] = crew_.gpus.back().get();
    }
  }

  void run_node(int node) {
    const NodeThread marked(node);
    // Here, since the watchdog should see the first passes too.
    std::call_once(gpus_are_filled_, [&] {
      try {
        fill_gpus();
      } catch (...) {
        crew_.scheduler.stop(std::current_exception());
      }
    });
    if (crew_.scheduler.stop_cause()) throw RunStopped{};
    const DeviceStream stream(device_of(node));
    const c10::OptionalStreamGuard on_own_stream(stream.own());
    pacing_->drive(stage_, node, stream);
  }

  NodeRunner& seat(int node, const DeviceStream& stream, Carrier& carrier) {
    auto& runner = crew_.runners[node - crew_.scheduler.share().first];
    LocalNode::Place place{node, plan_.nodes, plan_.steps, plan_.seed,
                           node < plan_.nodes ? workload_->shard_size(node) : 0};
    place.is_live = pacing_->is_live();
    if (stream.device().is_cpu()) {
      runner = std::make_unique<NodeRunner>(place, *plan_.start, carrier, world_);
      runner->node().limit_state(crew_.scheduler.share().count, room_);
    } else {
      place.prefers_bf16 = plan_.bf16;
      runner = std::make_unique<NodeRunner>(place, *gpus_.at(stream.device()), carrier, world_, stream);
    }
    if (!place.is_live && --nodes_to_seat_ == 0) plan_.start.reset();
    return *runner;
  }

  TrainingResult sum_up(bool all_returned) {
    TrainingResult result{.outcome = referee_.outcome(), .abandoned_threads = !all_returned};
    // An outcome that all processes agreed on stands, whatever the transport met afterwards.
    const std::exception_ptr cause = referee_.goes_on() ? crew_.scheduler.stop_cause() : nullptr;
    const Failure failure = cause ? explain(cause, all_returned, result.outcome) : Failure{};
    if (crew_.transport) {
      if (cause)
        crew_.transport->announce_failure(
            fmt::format("{} [rank {}]", failure.message, crew_.traffic.process()),
            static_cast<int>(failure.kind));
      crew_.transport->close();
    }
    reporter_.rethrow_error();
    if (failure.kind == Failure::Kind::usage && all_returned) throw UsageError(failure.message);
    result.disorderly = cause != nullptr;
    if (!cause) result.weights = pacing_->final_weights(crew_);
    result.mean = referee_.mean();
    result.outcome.wall_seconds = referee_.wall_seconds();
    return result;
  }

  Failure explain(const std::exception_ptr& cause, bool nodes_are_at_rest, results::Outcome& outcome) {
    const int64_t step = referee_.has_begun() ? referee_.completed_steps() : -1;
    Failure failure = describe_failure(cause, step);
    std::vector<NotFinite> findings(crew_.placement.nodes, NotFinite::nowhere);
    for (size_t i = 0; nodes_are_at_rest && i < crew_.runners.size(); ++i) {
      const auto& runner = crew_.runners[i];
      outcome.last_log.push_back(runner ? runner->node().take_log() : std::vector<std::string>());
      if (runner) findings[crew_.scheduler.share().first + i] = runner->not_finite_if_known();
    }
    // A strategy that throws on meeting a NaN is not the cause.
    if (const auto divergence = describe_divergence(findings, step))
      failure = {Failure::Kind::diverged, *divergence};
    outcome.status =
        failure.kind == Failure::Kind::diverged ? results::Status::diverged : results::Status::failed;
    outcome.message = failure.message;
    return failure;
  }

  TrainingPlan plan_;
  std::shared_ptr<const Workload> workload_;
  StrategyMaker make_strategy_;
  std::shared_ptr<Pacing> pacing_;
  std::shared_ptr<const Group> world_;
  Crew crew_;
  MemoryRoom room_{crew_.scheduler.share().count};
  std::unordered_map<at::Device, SharedDevice*> gpus_;
  std::once_flag gpus_are_filled_;
  Reporter reporter_;
  Referee referee_;
  Watchdog watchdog_;
  Stage stage_;
  std::atomic<int> nodes_to_seat_;  // the start weights are freed after the last
};

}  // namespace

TrainingResult train(const TrainingPlan& plan, std::shared_ptr<const Workload> workload,
                     StrategyMaker make_strategy, results::RunObserver& observer) {
  at::set_num_threads(plan.threads);
  auto trainer = std::make_unique<Trainer>(plan, std::move(workload), std::move(make_strategy), observer);
  TrainingResult result = trainer->run();
  // Threads that are still running need all that it owns.
  if (result.abandoned_threads) static_cast<void>(trainer.release());  // NOLINT(bugprone-unused-return-value)
  return result;
}

}  // namespace locogym
