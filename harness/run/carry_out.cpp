#include "harness/run/carry_out.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <cstdlib>

#include "harness/base/exit_status.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/signals.hpp"
#include "harness/run/curve_stream.hpp"
#include "harness/run/job.hpp"
#include "harness/run/run.hpp"
#include "harness/run/stored_rules.hpp"
#include "results/scoring/pricing.hpp"

namespace locogym {
namespace {

class Execution {
 public:
  Execution(std::filesystem::path database, RunAudience& audience)
      : database_(std::move(database)), audience_(audience) {}

  int carry_out(const RequestReader& request, const Resumption* resumption,
                const std::optional<results::Bar>& bar) {
    std::optional<PreparedRun> prepared;
    std::optional<results::Pricing> pricing;
    RunConfig config = configure(request);
    job_.agree([&] {
      prepared.emplace(std::move(config), job_.cluster());
      if (job_.is_lead()) {
        // A live run has its own.
        pricing.emplace(prepared->config().live ? "" : prepared->config().network)
            .require_fit(prepared->description());
        if (resumption != nullptr) require_same_run(*resumption, prepared->description(), prepared->code());
        if (!store_) store_ = results::Store::open_or_create(database_);
        if (prepared->description().environment["oversubscribed"])
          print_warning("more nodes compute at once than this machine has cores, so wall times mean little");
      }
      return prepared->fingerprint();
    });
    PreparedRun::Ended ended;
    try {
      const auto progress = audience_.follow(prepared->config());
      ended = prepared->execute(store_ ? &*store_ : nullptr, *progress, &catch_interrupts(), resumption, bar);
    } catch (const NeedsProcesses& misfit) {
      print_message(misfit.what());
      if (resumption != nullptr) return resume(resumption->id, /*force=*/false, in_processes(changes_));
      return carry_out(in_processes(prepared->config().request), nullptr, bar);
    } catch (const UsageError&) {
      if (job_.is_lead()) throw;
      return job_.end(kBadInput, /*disorderly=*/true);
    }
    const int presented = job_.is_lead() ? present(*pricing, ended.id) : kFailed;
    const int status = job_.end(ended.lost_curves ? kFailed : presented, ended.disorderly);
    if (ended.abandoned_threads) std::_Exit(status);
    return status;
  }

  int resume(int64_t id, bool force, const RequestReader& changes) {
    Resumption resumption{.id = id, .header = nullptr};
    resumption.header = job_.together([&] {
                              if (job_.is_lead()) resumption = latest_of(id, force, changes());
                              return resumption.header;
                            })
                            .front();
    if (!resumption.header.is_null())
      return carry_out([&] { return resumed_request(resumption.header, changes()); }, &resumption, {});
    if (!job_.is_lead()) return job_.end(kDone, /*disorderly=*/false);
    print_message(fmt::format("Run {} has finished already.", id));
    return job_.end(present(results::Pricing(changes().value("network", "")), id), /*disorderly=*/false);
  }

 private:
  RunConfig configure(const RequestReader& request) {
    std::optional<RunConfig> config;
    const std::vector<Json> gpus_of_ranks = job_.together([&] {
      config.emplace(request());
      utsname machine{};
      uname(&machine);
      const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
      return Json::array({machine.nodename, visible != nullptr ? visible : "all", config->devices});
    });
    config->ranks_on_these_gpus =
        static_cast<int>(std::ranges::count(gpus_of_ranks, gpus_of_ranks[job_.rank()]));
    return *config;
  }

  static RequestReader in_processes(Json request) {
    request["hosting"] = "process";
    return [request] { return request; };
  }

  // Its header is null if there is nothing left to do.
  Resumption latest_of(int64_t id, bool force, const Json& changes) {
    if (!store_) store_ = results::Store::open(std::filesystem::absolute(database_));
    if (const Json run = store_->run(id); run["status"] != "finished") {
      if (results::is_live(run["config"]))
        throw UsageError(
            fmt::format("run {} was on the live clock, which takes no checkpoints; run it anew", id));
      store_->require_writable();
      return find_resumption(*store_, id, force);
    }
    if (changes.contains("save"))
      throw UsageError(
          fmt::format("run {} has finished and its checkpoints are gone; run it anew with --save", id));
    return {.id = id, .header = nullptr};
  }

  Json resumed_request(const Json& header, Json changes) {
    for (const char* key : {"save", "network"}) {
      const std::string path = changes.value(key, "");
      if (!path.empty() && (key == std::string("save") || std::filesystem::exists(path)))
        changes[key] = std::filesystem::absolute(path);
    }
    if (changes.contains("log")) changes["log"] = CurveStream::absolute(changes["log"]);
    changes_ = changes;
    // The run's own relative paths start there. If it is gone, they are tried from here.
    std::error_code gone;
    std::filesystem::current_path(header.at("folder").get<std::string>(), gone);
    Json request = header.at("request");
    for (const char* key : {"cores", "devices", "timeout"}) request.erase(key);
    request.update(changes);
    return with_recorded_files(with_recorded_rules(request, header.at("config")), header);
  }

  int present(const results::Pricing& pricing, int64_t id) {
    store_->rescue_if_moved();
    const Json run = pricing.run(*store_, id);
    audience_.present(run, run["status"] != "diverged" && !checkpoints_of(*store_, id).steps().empty());
    if (const auto& notice = store_->rescue_notice())
      print_message(fmt::format("locogym: {}, with the whole of run {}", *notice, id));
    return run["message"].is_null() && !store_->rescue_notice() ? kDone : kFailed;
  }

  Job job_;
  std::filesystem::path database_;
  RunAudience& audience_;
  Json changes_;                         // of a resume, with its paths made absolute
  std::optional<results::Store> store_;  // on the lead rank
};

}  // namespace

int start_run(const std::filesystem::path& database, const RequestReader& request, RunAudience& audience,
              const std::optional<results::Bar>& bar) {
  return Execution(database, audience).carry_out(request, nullptr, bar);
}

int resume_run(const std::filesystem::path& database, int64_t id, bool force, const RequestReader& changes,
               RunAudience& audience) {
  return Execution(database, audience).resume(id, force, changes);
}

bool is_free_on_resume(const std::string& key) {
  return std::set<std::string>{"cores", "timeout", "devices", "checkpoint_every",
                               "save",  "network", "hosting", "log"}
      .contains(key);
}

}  // namespace locogym
