#pragma once

#include <map>

#include "results/store/store.hpp"

namespace locogym::results {

// The rows of one of kRunViews, for some runs or for all.
class Export {
 public:
  // With a `network`, as for --network, evaluations gain `sim_seconds`. It throws UsageError now for whatever
  // could go wrong, so that no export ends half-way.
  Export(Store& store, std::string view, std::vector<int64_t> ids, const std::string& network);

  [[nodiscard]] std::vector<std::string> columns() const;
  void for_each(const std::function<void(const Json&)>& visit) const;

 private:
  Store& store_;
  std::string view_;
  std::vector<int64_t> ids_;
  std::optional<std::map<std::pair<int64_t, int64_t>, double>> seconds_;  // by run and step
};

}  // namespace locogym::results
