#pragma once

// The nightly check of bytes, loss and speed.

#include <filesystem>
#include <optional>

#include "results/scoring/regression.hpp"

namespace locogym {

struct RegressRequest {
  std::optional<std::string> baseline{};   // a file; by default the shipped one
  bool accepts = false;                    // what is measured, as the new baseline
  std::string folder = "locogym-regress";  // for junit.xml
};

struct Night {
  std::vector<results::Check> checks;
  Json history;  // the baseline's rows of the view `regressions`
};

Night regress(const std::filesystem::path& database, const RegressRequest& request);

}  // namespace locogym
