#include "results/scoring/export.hpp"

#include <fmt/format.h>

#include "locogym/error.hpp"
#include "results/scoring/pricing.hpp"

namespace locogym::results {

Export::Export(Store& store, std::string view, std::vector<int64_t> ids, const std::string& network)
    : store_(store), view_(std::move(view)), ids_(std::move(ids)) {
  for (const int64_t id : ids_) store.run(id);  // refuses an unknown one
  if (network.empty()) return;
  if (view_ != "evaluations")
    throw UsageError(fmt::format("--network prices evaluations, not {}; add --view evaluations", view_));
  const Pricing pricing(network);
  std::vector<int64_t> priced;
  store.for_each_row("runs", ids_, [&](const Json& run) {
    if (!store.evaluations(store.run(run["id"])).empty()) priced.push_back(run["id"]);
  });
  seconds_.emplace();
  for (const int64_t id : priced) {
    try {
      const RunTiming timing = pricing.timing(StoredRun(store, id));
      for (size_t i = 0; i < timing.steps.size(); ++i) (*seconds_)[{id, timing.steps[i]}] = timing.seconds[i];
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("run {}: {}", id, error.what()));
    }
  }
}

std::vector<std::string> Export::columns() const {
  std::vector<std::string> names = store_.columns_of(view_);
  if (seconds_) names.emplace_back("sim_seconds");
  return names;
}

void Export::for_each(const std::function<void(const Json&)>& visit) const {
  store_.for_each_row(view_, ids_, [&](Json row) {
    if (seconds_) {
      const auto found = seconds_->find({row["run_id"], row["step"]});
      if (found == seconds_->end()) return;  // recorded after this export began
      row["sim_seconds"] = found->second;
    }
    visit(row);
  });
}

}  // namespace locogym::results
