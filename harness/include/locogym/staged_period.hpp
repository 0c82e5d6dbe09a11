#pragma once

#include <charconv>
#include <map>
#include <sstream>

#include "locogym/options.hpp"

namespace locogym {

// The option H: a period, or stages such as 4@0/12@20/40@60, each a period and its first step.
class StagedPeriod {
 public:
  StagedPeriod(Options& options, std::string_view fallback) {
    const std::string text = options.text("H", fallback, "steps a round, or stages PERIOD@FIRST_STEP/...");
    std::istringstream stages((text.find_first_of("@/") == std::string::npos ? text + "@0" : text) + "/");
    for (std::string stage; std::getline(stages, stage, '/');) {
      const size_t at = stage.find('@');
      const int64_t period = whole_number(stage.substr(0, at));
      const int64_t first = at == std::string::npos ? -1 : whole_number(stage.substr(at + 1));
      const bool follows = periods_.empty() ? first == 0 : first > periods_.rbegin()->first;
      if (period < 1 || !follows) {
        options.refuse(
            "H", "must be a period of 1 or more, or stages like 4@0/12@20 whose first steps rise from 0");
      }
      periods_[first] = period;
    }
    options.search("H", SearchRange::logarithmic(1, 64));
  }

  [[nodiscard]] int64_t at(int64_t step) const { return std::prev(periods_.upper_bound(step))->second; }

 private:
  // -1 if it is not one.
  static int64_t whole_number(const std::string& text) {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size() ? value : -1;
  }

  std::map<int64_t, int64_t> periods_;  // by first step
};

}  // namespace locogym
