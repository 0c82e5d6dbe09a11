#pragma once

#include <optional>

#include "harness/base/process.hpp"
#include "results/store/store.hpp"

namespace locogym {

struct ChildRun {
  Exit exit;
  std::optional<int64_t> id;  // none if it ended before it recorded anything
  double cpu_seconds = 0;
  std::string messages{};  // the end of its standard error, if that was kept

  // Why it recorded nothing.
  [[nodiscard]] std::string cause() const;
};

enum class ChildMessages : uint8_t { shown, kept };

// Carries out a request (see RunConfig) as `locogym run` in a process of its own, so that a crash costs
// one run, which is then recorded as failed. The child's progress and errors go to standard error unless
// they are kept. An interrupt of this process is passed on. `environment` is laid over this process's.
ChildRun run_in_child(results::Store& store, const Json& request,
                      ChildMessages messages = ChildMessages::shown,
                      const std::map<std::string, std::string>& environment = {});

// How it ended, in a few words. `run` is its row of the view `runs`, if it has one.
std::string outcome_of(const ChildRun& child, const Json& run);

}  // namespace locogym
