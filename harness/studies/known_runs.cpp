#include "harness/studies/known_runs.hpp"

#include "results/scoring/leaderboard.hpp"

namespace locogym {

KnownRuns::KnownRuns(results::Store& store, bool again) : store_(store), again_(again) {
  for (const Json& run : store.runs()) {
    pedigrees_.emplace(run["id"], Pedigree(run));
    if (run["status"] != "running") ended_before_.insert(run["id"].get<int64_t>());
  }
}

void KnownRuns::read_new_runs() {
  for (const Json& run : store_.runs(pedigrees_.empty() ? 0 : pedigrees_.begin()->first))
    pedigrees_.emplace(run["id"], Pedigree(run));
}

Json KnownRuns::find(const PlannedRun& plan) {
  read_new_runs();
  Json second_best;
  for (const auto& [id, pedigree] : pedigrees_) {
    const bool is_old = ended_before_.contains(id);
    if ((again_ && is_old) || !plan.identity.is_answered_by(pedigree)) continue;
    const Json rows = store_.runs(id - 1, /*most=*/1);  // a run that its strategy refuses is removed
    if (rows.empty() || rows[0]["id"] != id || !plan.identity.is_answered_by(Pedigree(rows[0]))) continue;
    const Json& run = rows[0];
    if (run["status"] == "finished" || run["status"] == "diverged") return run;
    const bool is_new_failure = run["status"] == "failed" && !is_old && !results::is_mishap(run);
    if (second_best.is_null() && (is_new_failure || plan.was_given_up(store_, run))) second_best = run;
  }
  return second_best;
}

}  // namespace locogym
