#pragma once

#include "harness/studies/sweep.hpp"

namespace locogym {

// Turns points into a sweep's trials and settings, with a plan for each trial. A tuned sweep's trials come
// setting by setting. It throws UsageError for whatever is wrong with the request or a point.
class SweepPlanner {
 public:
  // Fills in the sweep's goal and ranges, and adds every point that depends on no result.
  SweepPlanner(const std::filesystem::path& database, const SweepRequest& request, Sweep& sweep);

  void add(const SweepPoint& point);
  [[nodiscard]] bool has(const SweepPoint& point) const { return setting_places_.contains(point); }
  // Whether a run can have these values.
  bool accepts(const SweepPoint& point);
  // The keys whose values lie at an end of their range, where the option would allow more.
  std::vector<std::string> keys_at_edge(const SweepPoint& point);

  [[nodiscard]] const SearchSpace& space() const { return space_; }
  std::vector<PlannedRun>& plans() { return plans_; }

 private:
  void start_from_suite(const std::filesystem::path& database);
  std::vector<SweepPoint> first_points();
  std::vector<SweepPoint> tuning_points();
  std::vector<std::string> tuned_axes();
  void price(SweepTrial& trial, const std::string& flag) const;
  void add_trial(const SweepPoint& point, Json request, const RunConfig& config);

  const SweepRequest& request_;
  Sweep& sweep_;
  SearchSpace space_;
  std::optional<results::Suite> suite_;
  results::SuiteWorkload workload_;  // the suite's
  Json base_ = Json::object();
  Planner planner_;
  std::vector<PlannedRun> plans_;
  std::map<std::string, std::string> titles_;  // by what decides the result
  std::map<SweepPoint, size_t> setting_places_;
};

}  // namespace locogym
