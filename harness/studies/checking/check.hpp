#pragma once

// `locogym check`: short trials of a strategy on a small GPT. This header needs no tensors.

#include <functional>
#include <string>
#include <vector>

#include "locogym/options.hpp"
#include "results/store/records.hpp"

namespace locogym {

struct CheckSettings {
  bool sandbox = false;
  double timeout_seconds = 50;  // of each trial
};

struct Finding {
  enum class Verdict : uint8_t { passed, failed, skipped, warning };

  std::string name;
  Verdict verdict = Verdict::passed;
  std::string detail;
};

struct CheckReport {
  static constexpr int kNodes = 4;
  static constexpr int kSteps = 120;

  std::vector<Finding> findings;
  // Of the training trial, summed over its nodes.
  results::TrafficByOperation traffic{};
  int64_t parameters = 0;

  [[nodiscard]] bool passed() const;
};

// None of the strategy's code runs in this process. `on_finding` hears of each as it is made. Throws
// UsageError for a missing file, or if there can be no sandbox.
CheckReport check_strategy(const Spec& spec, const CheckSettings& settings,
                           const std::function<void(const Finding&)>& on_finding);

}  // namespace locogym
