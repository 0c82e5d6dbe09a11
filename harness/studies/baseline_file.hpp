#pragma once

#include <filesystem>
#include <map>

#include "results/scoring/regression.hpp"
#include "results/store/suite.hpp"

namespace locogym {

// What the nightly check runs, and what that gave when it was last accepted.
class BaselineFile {
 public:
  // Throws UsageError for a bad file.
  explicit BaselineFile(std::filesystem::path path);

  [[nodiscard]] std::string name() const { return path_.stem(); }
  [[nodiscard]] Json request_for(const std::string& strategy, int64_t seed) const;
  // None if it was never accepted, or not with these seeds, or has been spoilt since.
  [[nodiscard]] std::optional<results::Measurement> accepted(const std::string& strategy) const;
  void accept(const std::map<std::string, results::Measurement>& measurements);

  Json settings;
  std::vector<int64_t> seeds;
  std::vector<results::Baseline> strategies;
  double speed_margin = 0;

 private:
  std::filesystem::path path_;
  Json content_;
};

}  // namespace locogym
