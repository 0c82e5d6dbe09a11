#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/cli/command.hpp"

namespace locogym::cli {

// The flags that describe a run: one for each key of RunConfig, and --config.
class RunFlags {
 public:
  // `left_out` has the keys that the command sets itself.
  explicit RunFlags(CLI::App& app, const std::vector<std::string>& left_out = {});

  // The --config file with the flags laid over it, for RunConfig.
  [[nodiscard]] Json request() const;

 private:
  std::map<std::string, CLI::Option*> flags_;
  std::string config_file_;
};

}  // namespace locogym::cli
