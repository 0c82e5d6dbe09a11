// `run` and `resume`: the commands that train in this process, and may be started by mpirun.

#include <fmt/format.h>

#include <cstdlib>

#include "harness/base/signals.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/progress.hpp"
#include "harness/cli/run_flags.hpp"
#include "harness/cli/run_summary.hpp"
#include "harness/run/job.hpp"
#include "harness/run/run.hpp"
#include "harness/run/stored_rules.hpp"
#include "results/scoring/pricing.hpp"

namespace locogym::cli {
namespace {

class TrainingCommand : public Subcommand {
 public:
  using Subcommand::Subcommand;

  [[nodiscard]] bool runs_under_mpi() const override { return true; }

 protected:
  int carry_out(Job& job, const std::function<Json()>& request, const Resumption* resumption) {
    std::optional<PreparedRun> prepared;
    std::optional<results::Pricing> pricing;
    job.agree([&] {
      prepared.emplace(RunConfig(request()), job.cluster());
      if (job.is_lead()) {
        pricing.emplace(prepared->config().network).require_fit(prepared->description());
        if (resumption != nullptr) require_same_run(*resumption, prepared->description(), print_warning);
        if (!store_) store_ = results::Store::open_or_create(database());
        if (prepared->description().environment["oversubscribed"]) {
          print_warning("more nodes compute at once than this machine has cores, so wall times mean little");
        }
      }
      return prepared->fingerprint();
    });
    PreparedRun::Ended ended;
    try {
      Progress progress(prepared->config().label, prepared->config().steps);
      ended = prepared->execute(store_ ? &*store_ : nullptr, progress, &catch_interrupts(), resumption);
    } catch (const UsageError&) {
      if (job.is_lead()) throw;
      return job.end(kBadInput, /*disorderly=*/true);
    }
    const int status =
        job.end(job.is_lead() ? present(pricing->run(*store_, ended.id)) : kFailed, ended.disorderly);
    if (ended.abandoned_threads) std::_Exit(status);
    return status;
  }

  int present(const Json& run) {
    if (!run["message"].is_null()) {
      print_message(fmt::format("locogym: run {} {}: {}", run["id"].dump(), run["status"].get<std::string>(),
                                run["message"].get<std::string>()));
      if (run["status"] != "diverged" && !checkpoints_of(*store_, run["id"]).steps().empty()) {
        print_message(fmt::format("`locogym resume {}` carries it on{}.", run["id"].dump(),
                                  app().count("--db") > 0 ? ", given the same --db" : ""));
      }
    }
    wants_json() ? print_json(run) : print_result(run_summary(run));
    return run["message"].is_null() ? kDone : kFailed;
  }

  std::optional<results::Store> store_;  // on the lead rank
};

class RunCommand final : public TrainingCommand {
 public:
  explicit RunCommand(CLI::App& program)
      : TrainingCommand(program, "run", "Train one strategy on simulated nodes and record it"),
        flags_(app()) {
    app().footer(
        "Example:\n  locogym run --strategy diloco:H=10,optimizer.lr=1e-3 --nodes 4 --data input.txt\n"
        "`locogym list` shows the strategies and models with their options.");
  }

  int run() override {
    Job job;
    return carry_out(job, [&] { return flags_.request(); }, nullptr);
  }

 private:
  RunFlags flags_;
};

// The keys that a resume takes from the checkpoint alone, as they would change the results.
std::vector<std::string> fixed_keys() {
  const std::set<std::string> free{"cores", "timeout", "devices", "checkpoint_every", "save", "network"};
  std::vector<std::string> fixed;
  for (const OptionInfo& key : RunConfig::keys()) {
    if (!free.contains(key.key)) fixed.push_back(key.key);
  }
  return fixed;
}

class ResumeCommand final : public TrainingCommand {
 public:
  explicit ResumeCommand(CLI::App& program)
      : TrainingCommand(program, "resume", "Carry on a stopped run from its latest checkpoint"),
        flags_(app(), fixed_keys()) {
    app().add_option("id", resumption_.id, "as `locogym runs` lists it")->required()->type_name("ID");
    app().add_flag("--force", force_, "take over a run that still shows as running");
    app().footer("Settings left out stay as the run had them, except --cores, --devices and --timeout.");
  }

  int run() override {
    Job job;
    resumption_.header = job.together([&] { return job.is_lead() ? latest_header() : Json(); }).front();
    if (!resumption_.header.is_null()) return carry_out(job, [&] { return request(); }, &resumption_);
    if (!job.is_lead()) return job.end(kDone, /*disorderly=*/false);
    print_message(fmt::format("Run {} has finished already.", resumption_.id));
    return job.end(
        present(results::Pricing(flags_.request().value("network", "")).run(*store_, resumption_.id)),
        /*disorderly=*/false);
  }

 private:
  // Null if there is nothing left to do.
  Json latest_header() {
    store_ = results::Store::open(std::filesystem::absolute(database()));
    if (store_->run(resumption_.id)["status"] != "finished") {
      resumption_ = find_resumption(*store_, resumption_.id, force_, print_warning);
    } else if (flags_.request().contains("save")) {
      throw UsageError(fmt::format(
          "run {} has finished and its checkpoints are gone; run it anew with --save", resumption_.id));
    }
    return resumption_.header;
  }

  Json request() {
    Json changes = flags_.request();
    for (const char* key : {"save", "network"}) {
      const std::string path = changes.value(key, "");
      if (!path.empty() && (key == std::string("save") || std::filesystem::exists(path))) {
        changes[key] = std::filesystem::absolute(path);
      }
    }
    // The run's own relative paths start there. If it is gone, they are tried from here.
    std::error_code gone;
    std::filesystem::current_path(resumption_.header.at("folder").get<std::string>(), gone);
    Json request = resumption_.header.at("request");
    for (const char* key : {"cores", "devices", "timeout"}) request.erase(key);
    request.update(changes);
    return with_recorded_files(with_recorded_rules(request, resumption_.header.at("config")),
                               resumption_.header);
  }

  RunFlags flags_;
  Resumption resumption_;
  bool force_ = false;
};

const Offer<RunCommand> kRun(10);
const Offer<ResumeCommand> kResume(13);

}  // namespace
}  // namespace locogym::cli
