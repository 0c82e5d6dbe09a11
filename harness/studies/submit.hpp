#pragma once

#include <filesystem>
#include <optional>

#include "harness/base/json.hpp"
#include "harness/studies/checking/check.hpp"

namespace locogym {

struct SubmitRequest {
  std::string file;
  std::string name;
  std::optional<std::string> author;
  double timeout_seconds = CheckSettings().timeout_seconds;
};

struct Submitted {
  std::optional<CheckReport> check;  // none if these bytes were stored already
  Json row;                          // as results::add_submission gives it; null if the check failed
};

// Checks a strategy in the sandbox, and stores it for the leaderboard if it passes.
Submitted submit(const std::filesystem::path& database, const SubmitRequest& request,
                 const std::function<void(const Finding&)>& on_finding);

}  // namespace locogym
