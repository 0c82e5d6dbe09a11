#pragma once

// A request becomes a recorded run, in this process and any other ranks of its job. This header needs no
// tensors.

#include <filesystem>
#include <functional>
#include <memory>

#include "harness/engine/run_config.hpp"
#include "results/scoring/bar.hpp"
#include "results/store/records.hpp"

namespace locogym {

// Whoever asked for the run.
class RunAudience {
 public:
  virtual ~RunAudience() = default;

  // What hears of the run as it trains.
  virtual std::unique_ptr<results::RunObserver> follow(const RunConfig& config) = 0;
  // On the lead rank, at the end. `run` is as Pricing::run gives it.
  virtual void present(const Json& run, bool can_resume) = 0;
};

// Gives a request (see RunConfig). It is called on every rank, where its errors are shared.
using RequestReader = std::function<Json()>;

// Both return the exit status. If a node's thread had to be abandoned, they end the process with it.
int start_run(const std::filesystem::path& database, const RequestReader& request, RunAudience& audience,
              const std::optional<results::Bar>& bar = {});
// `changes` may have the keys of is_free_on_resume. `force` takes over a run that still shows as running.
int resume_run(const std::filesystem::path& database, int64_t id, bool force, const RequestReader& changes,
               RunAudience& audience);

// Whether a key of a request leaves the results as they are, and so may differ from the checkpoint's.
bool is_free_on_resume(const std::string& key);

}  // namespace locogym
