#pragma once

#include <map>
#include <set>

#include "harness/studies/planner.hpp"

namespace locogym {

// Finds, among a database's runs and those that arrive, one that answers a plan.
class KnownRuns {
 public:
  // With `again`, runs that had ended by now do not count.
  KnownRuns(results::Store& store, bool again);

  // The row of the newest that has finished or diverged, or else of one that the plan's bar would give up
  // where it stopped; or null. A failure counts only if it has happened since this began, and was no mishap.
  Json find(const PlannedRun& plan);

 private:
  void read_new_runs();

  results::Store& store_;
  bool again_;
  std::map<int64_t, Pedigree, std::greater<>> pedigrees_;  // as first seen; a run's files may grow since
  std::set<int64_t> ended_before_;
};

}  // namespace locogym
