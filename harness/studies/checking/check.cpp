#include "harness/studies/checking/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "harness/base/installation.hpp"
#include "harness/base/resources.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/checkpoint/file_checkpointer.hpp"
#include "harness/comm/carrier.hpp"
#include "harness/host/hosting.hpp"
#include "harness/live/live_clock.hpp"
#include "harness/network/topology.hpp"
#include "harness/run/open_workload.hpp"
#include "harness/studies/checking/awkward_workload.hpp"
#include "locogym/files.hpp"
#include "results/store/store.hpp"

namespace locogym {
namespace {

using Verdict = Finding::Verdict;

constexpr double kNoticeable = 0.01;  // a fall in the loss

// What one short run showed.
struct CheckTrial final : results::RunObserver {
  void on_step(const results::StepRecord& record) override { last_step = record; }
  void on_evaluation(const results::Evaluation& evaluation, double /*wall_seconds*/) override {
    evaluations.push_back(evaluation);
  }
  [[nodiscard]] bool finished() const { return outcome.status == results::Status::finished; }

  results::Outcome outcome;
  results::StepRecord last_step;
  std::vector<results::Evaluation> evaluations;
};

// Holds the one checkpoint of a trial.
struct CheckKeeper final : CheckpointKeeper {
  static constexpr int64_t kStep = 67;  // a prime, so that it falls inside a round

  std::unique_ptr<CheckpointWriter> begin(const Mileage& reached) override {
    mileage = reached;
    return std::make_unique<CheckpointWriter>(file, Json::object());
  }
  void committed(int64_t /*step*/) override {}

  TemporaryFolder folder;
  std::filesystem::path file = folder.path() / "checkpoint";
  Mileage mileage;
};

// Of the bytes that nodes hand to their communicators, how many are in large messages of mostly zeros.
class ZeroCounter {
 public:
  void inspect(const at::Tensor& tensor) {
    constexpr int64_t kLarge = 1024;
    const auto bytes = static_cast<int64_t>(tensor.nbytes());
    all_bytes_ += bytes;
    if (bytes < kLarge) return;
    const auto zeros =
        (tensor.element_size() == 1 ? tensor.view(at::kByte) : tensor).eq(0).sum().item<int64_t>();
    if (4 * zeros >= 3 * tensor.numel()) hollow_bytes_ += bytes;
  }

  [[nodiscard]] double share() const {
    return static_cast<double>(hollow_bytes_) / static_cast<double>(std::max<int64_t>(all_bytes_, 1));
  }

 private:
  std::atomic<int64_t> all_bytes_ = 0;
  std::atomic<int64_t> hollow_bytes_ = 0;
};

// Whether, after the first third of the steps, the drift is ever at most a tenth of its peak until then.
bool replicas_converge(const std::vector<results::Evaluation>& evaluations) {
  double peak = 0;
  for (size_t step = 0; step < evaluations.size(); ++step) {
    peak = std::max(peak, evaluations[step].drift);
    if (3 * step >= evaluations.size() && evaluations[step].drift <= 0.1 * peak + 1e-7) return true;
  }
  return false;
}

// Steps of 0.1 s, on links that hardly delay them.
Json check_topology() { return {{"bandwidth", "1Gbit"}, {"latency", "1ms"}, {"step", "100ms"}}; }

class Checker {
 public:
  Checker(const Spec& spec, const CheckSettings& settings,
          const std::function<void(const Finding&)>& on_finding)
      : spec_(spec),
        settings_(settings),
        on_finding_(on_finding),
        workload_(open_workload(RunConfig(request())).workload) {}

  CheckReport run() {
    report_.parameters = workload_->layout().trained_elements();
    if (!load_and_train()) return report_;
    check_repeat_and_resume();
    check_threads();
    check_survival("awkward_shapes", awkward_workload(workload_->layout()), 2,
                   "scalar, prime-sized, thin, 4-D, tied, frozen and unused tensors");
    check_survival("one_node", workload_, 1, "it trains alone");
    check_failure();
    warn();
    return report_;
  }

 private:
  [[nodiscard]] Json request() const {
    Json request{{"strategy", {{"name", spec_.name}, {"options", spec_.settings}}},
                 {"model", "gpt-tiny:layers=1,heads=2,width=32,context=32"},
                 {"nodes", CheckReport::kNodes},
                 {"steps", CheckReport::kSteps},
                 {"batch", 4},
                 {"devices", "cpu"},
                 {"eval_every", 0},
                 {"eval_samples", 8},
                 {"timeout", settings_.timeout_seconds}};
    if (is_live_) request.update({{"clock", "live"}, {"topology", check_topology()}});
    return request;
  }

  [[nodiscard]] TrainingPlan plan_for(int nodes) const {
    return {.nodes = nodes,
            .steps = CheckReport::kSteps,
            .cores = available_cores(),
            .timeout_seconds = settings_.timeout_seconds};
  }

  bool find(const char* name, Verdict verdict, std::string detail) {
    on_finding_(report_.findings.emplace_back(Finding{name, verdict, std::move(detail)}));
    return verdict != Verdict::failed;
  }

  // On the live clock if it has events, or if the strategy needs that.
  [[nodiscard]] CheckTrial trial(const std::shared_ptr<const Workload>& workload, TrainingPlan plan,
                                 const Json& events = Json::array()) const {
    if (is_live_ || !events.empty()) {
      Json topology = check_topology();
      topology["events"] = events;
      LivePlan live{network_from(topology, "check")};
      live.fit(plan.nodes, /*step_flops=*/0);
      plan.pacing = live_clock(live, plan.nodes);
    }
    CheckTrial trial;
    try {
      trial.outcome = train(plan, workload, hosted_strategy(hosted_.hosting), trial).outcome;
    } catch (const UsageError& refusal) {
      trial.outcome = {results::Status::failed, refusal.what()};
    }
    return trial;
  }

  // False if there is no point in further trials.
  bool load_and_train() {
    try {
      hosted_ = host_strategy(spec_, settings_.sandbox, CheckReport::kNodes);
    } catch (const UsageError& error) {
      return find("loads", Verdict::failed, error.what());
    }
    TrainingPlan plan = plan_for(CheckReport::kNodes);
    plan.eval_every = 1;
    hosted_.hosting.inspect = [zeros = zeros_](const at::Tensor& tensor) { zeros->inspect(tensor); };
    first_ = trial(workload_, plan);
    is_live_ = first_.outcome.message.find(kNeedsLiveClock) != std::string::npos;
    if (is_live_) first_ = trial(workload_, plan);
    hosted_.hosting.inspect = nullptr;
    if (first_.last_step.nodes.empty()) return find("loads", Verdict::failed, first_.outcome.message);
    find("loads", Verdict::passed,
         fmt::format("{}{}", settings_.sandbox ? "in the sandbox" : "in a process for each node",
                     is_live_ ? ", on the live clock" : ""));
    if (!first_.finished()) return find("lowers_loss", Verdict::failed, first_.outcome.message);

    for (const results::NodeReport& node : first_.last_step.nodes) {
      for (size_t operation = 0; operation < node.traffic.size(); ++operation) {
        report_.traffic[operation].calls += node.traffic[operation].calls;
        report_.traffic[operation].bytes += node.traffic[operation].bytes;
      }
    }
    const double before = first_.evaluations.front().mean.loss;
    const double after = first_.evaluations.back().mean.loss;
    find("lowers_loss", after < before - kNoticeable ? Verdict::passed : Verdict::failed,
         fmt::format("validation loss from {:.3f} to {:.3f} in {} steps on {} nodes", before, after,
                     CheckReport::kSteps, CheckReport::kNodes));
    return true;
  }

  [[nodiscard]] bool is_like_first(const results::Outcome& outcome, int64_t wire_bytes) const {
    return outcome.weights_hash == first_.outcome.weights_hash && wire_bytes == first_.last_step.wire_bytes();
  }

  // `advice` is for a trial that ends with other weights or bytes than the first.
  bool compare(const char* name, const results::Outcome& outcome, int64_t wire_bytes, const char* success,
               const char* advice) {
    if (outcome.status != results::Status::finished) return find(name, Verdict::failed, outcome.message);
    const bool is_same = is_like_first(outcome, wire_bytes);
    return find(name, is_same ? Verdict::passed : Verdict::failed, is_same ? success : advice);
  }

  // One run serves as the repeat and gives the checkpoint. Only if it goes wrong is another needed.
  void check_repeat_and_resume() {
    CheckKeeper keeper;
    TrainingPlan plan = plan_for(CheckReport::kNodes);
    if (!is_live_) {
      plan.checkpointer = file_checkpointer(&keeper, nullptr);
      plan.checkpoint_every = CheckKeeper::kStep;
    }
    const CheckTrial saving = trial(workload_, plan);
    const bool has_saved = is_like_first(saving.outcome, saving.last_step.wire_bytes());
    plan = plan_for(CheckReport::kNodes);
    const CheckTrial second = has_saved ? saving : trial(workload_, plan);
    if (!compare("repeatable", second.outcome, second.last_step.wire_bytes(), "the same bits twice",
                 "two runs with one seed differ. Look for the clock, an unseeded generator or uninitialised "
                 "memory.")) {
      find("resumes", Verdict::skipped, "it needs a repeatable run");
      return;
    }
    is_repeatable_ = true;
    if (is_live_) {
      find("resumes", Verdict::skipped, "it needs the live clock, which takes no checkpoints");
      return;
    }
    if (!has_saved) {
      find("resumes", Verdict::failed,
           saving.finished() ? "taking a checkpoint changes the run" : saving.outcome.message);
      return;
    }
    CheckpointReader checkpoint(keeper.file);
    plan.resume_at = keeper.mileage;
    plan.checkpointer = file_checkpointer(nullptr, &checkpoint);
    const CheckTrial resumed = trial(workload_, plan);
    compare(
        "resumes", resumed.outcome, resumed.last_step.wire_bytes(), "the same bits after a stop in mid-round",
        form_of(spec_.name) == Form::python ? "a resumed run differs. Look for state that is missing from "
                                              "state_dict(), or is kept in a class or another module."
                                            : "a resumed run differs. Keep whatever changes in node.state(), "
                                              "node.counter() or node.pending().");
  }

  // By `locogym run`, so that a crash costs only this finding.
  void check_threads() {
    if (settings_.sandbox || !is_repeatable_) {
      find("threads", Verdict::skipped,
           settings_.sandbox ? "nothing runs outside the sandbox" : "it needs a repeatable run");
      return;
    }
    const TemporaryFolder folder;
    const std::filesystem::path database = folder.path() / "check.db";
    const Finished child =
        run_to_end({.arguments = {Installation::program(), "run", "--config",
                                  folder.write("run.json", dump(request())), "--db", database}});
    if (!child.exit.succeeded()) {
      find("threads", Verdict::failed,
           fmt::format("with all nodes in one process, that process {}:\n{}", child.exit.describe(),
                       child.output));
      return;
    }
    const Json run = results::Store::open(database).runs().back();
    compare("threads", {.weights_hash = run["weights_hash"].get<std::string>()},
            run["wire_bytes"].get<int64_t>(), "the same bits in threads as in separate processes",
            form_of(spec_.name) == Form::python
                ? "one interpreter and separate processes give different bits, so the nodes share state. "
                  "Look for "
                  "state in an installed package, or run it with --hosting process."
                : "threads and separate processes give different bits, so the nodes share state. Look for a "
                  "global "
                  "or static variable, or a draw from LibTorch's default generator; use members and "
                  "node.random().");
  }

  void check_survival(const char* name, const std::shared_ptr<const Workload>& workload, int nodes,
                      const char* success) {
    const CheckTrial survivor = trial(workload, plan_for(nodes));
    find(name, survivor.finished() ? Verdict::passed : Verdict::failed,
         survivor.finished() ? success : survivor.outcome.message);
  }

  // Only a warning, since a strategy for reliable nodes is no worse for it.
  void check_failure() {
    TrainingPlan plan = plan_for(CheckReport::kNodes);
    plan.eval_every = CheckReport::kSteps;
    const Json events =
        Json::parse(R"([{"at": "3.75s", "node": 0, "do": "fail"}, {"at": "6s", "node": 0, "do": "join"}])");
    const std::optional<std::string> fault = fault_of(trial(workload_, plan, events));
    find("survives_failure", fault ? Verdict::warning : Verdict::passed,
         fault ? "with node 0 down from 3.75 s to 6 s: " + *fault
               : "node 0 fails in mid-round and returns, and it goes on learning");
  }

  [[nodiscard]] bool scores_server() const { return is_live_ && first_.evaluations.back().merge_bytes == 0; }

  [[nodiscard]] std::optional<std::string> fault_of(const CheckTrial& trial) const {
    if (!trial.finished()) return trial.outcome.message;
    const results::Evaluation& last = trial.evaluations.back();
    if (last.nodes_up < CheckReport::kNodes) return "it had not returned when the others had ended";
    if (!scores_server() && last.drift > 0 && first_.evaluations.back().drift == 0)
      return "the replicas end apart, though without a failure they end the same. Look for state that is one "
             "node's own, or that a checkpoint does not save.";
    const double start = first_.evaluations.front().mean.loss;
    const double gain = start - first_.evaluations.back().mean.loss;
    if (start - last.mean.loss >= std::max(kNoticeable, gain / 2)) return std::nullopt;
    return fmt::format(
        "the loss ends at {:.3f}, against {:.3f} without a failure. Look for a sum that is "
        "divided by the number of nodes.",
        last.mean.loss, start - gain);
  }

  void warn() {
    if (zeros_->share() >= 0.25) {
      find("mostly_zeros", Verdict::warning,
           fmt::format("{:.0f}% of its bytes are in large messages that are mostly zeros. A tensor costs its "
                       "full size "
                       "whatever it holds; send indices and values instead.",
                       100 * zeros_->share()));
    }
    if (!scores_server() && !replicas_converge(first_.evaluations)) {
      find("replicas_apart", Verdict::warning,
           fmt::format("the replicas never converge in {} steps (drift {:.3g} at the end). The score is of "
                       "their mean, "
                       "and the leaderboard charges for merging them.",
                       CheckReport::kSteps, first_.evaluations.back().drift));
    }
  }

  Spec spec_;
  CheckSettings settings_;
  std::function<void(const Finding&)> on_finding_;
  bool is_live_ = false;  // whether the strategy needs the live clock
  std::shared_ptr<const Workload> workload_;
  HostedSource hosted_;
  std::shared_ptr<ZeroCounter> zeros_ = std::make_shared<ZeroCounter>();
  CheckTrial first_;
  CheckReport report_;
  bool is_repeatable_ = false;
};

}  // namespace

bool CheckReport::passed() const {
  return std::ranges::none_of(findings,
                              [](const Finding& finding) { return finding.verdict == Verdict::failed; });
}

CheckReport check_strategy(const Spec& spec, const CheckSettings& settings,
                           const std::function<void(const Finding&)>& on_finding) {
  // These are slips of the user's, and no findings about a strategy.
  if (form_of(spec.name) == Form::other) {
    find_strategy(spec);
  } else {
    read_bytes(spec.name, "strategy file");
  }
  if (settings.sandbox) require_sandbox();
  return Checker(spec, settings, on_finding).run();
}

}  // namespace locogym
