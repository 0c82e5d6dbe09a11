#pragma once

// The points that a sweep tries. Bad input throws UsageError.

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "harness/base/json.hpp"

namespace locogym {

// A value for each varied key, as text, in the order of the flags.
using SweepPoint = std::vector<std::pair<std::string, std::string>>;

class SearchSpace {
 public:
  // Each is KEY=a,b,c or KEY=LOW..HIGH or KEY=log:LOW..HIGH.
  explicit SearchSpace(const std::vector<std::string>& axes);

  // Every combination; the last key changes fastest.
  [[nodiscard]] std::vector<SweepPoint> grid() const;
  // `count` different points. A larger count with the same seed begins with the same points.
  [[nodiscard]] std::vector<SweepPoint> sample(int count, uint64_t seed) const;
  // The same, but spread evenly: a Sobol sequence, shifted by the seed.
  [[nodiscard]] std::vector<SweepPoint> spread(int count, uint64_t seed) const;

  [[nodiscard]] bool varies(const std::string& key) const;

  static constexpr int kMostPoints = 10'000;

 private:
  struct Axis {
    std::string key;
    std::vector<std::string> values{};  // empty for a range
    double low = 0;
    double high = 0;
    bool is_logarithmic = false;
    bool is_whole = false;

    [[nodiscard]] std::string value_at(double share) const;
  };

  static Axis axis_from(const std::string& text);

  // `draw` gives a place on each axis in turn, in [0, 1). `flag` asked for them.
  [[nodiscard]] std::vector<SweepPoint> draw_points(int count, const char* flag,
                                                    const std::function<double()>& draw) const;

  std::vector<Axis> axes_;
};

// `request` with the point's values in place. "strategy.H" is option H of the strategy.
Json request_at(Json request, const SweepPoint& point);

}  // namespace locogym
