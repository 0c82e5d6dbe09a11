#pragma once

// The points that a sweep tries. Bad input throws UsageError.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "harness/base/json.hpp"
#include "locogym/options.hpp"

namespace locogym {

// A value for each varied key, as text, in the order of the flags.
using SweepPoint = std::vector<std::pair<std::string, std::string>>;

// Random bits as a number in [0, 1). The standard fixes a generator's output, but not a distribution's.
inline double as_share(uint64_t bits) { return static_cast<double>(bits >> 11U) * 0x1p-53; }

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
  [[nodiscard]] size_t axis_count() const { return axes_.size(); }
  [[nodiscard]] bool is_switch(size_t axis) const { return axes_[axis].values.size() == 2; }

  // The point with these values, by key, and in the middle of every other axis. `flag` gave them.
  [[nodiscard]] SweepPoint point_with(const Settings& values, const char* flag) const;
  // Moves a point along an axis by a share of its range, or else halfway to its end; in a list, to the next
  // value if there is one. False if the end of a range cut the move short.
  bool shift(SweepPoint& point, size_t axis, double share) const;
  // If the point lies in the outer twentieth of that axis's range: the point, just beyond that end.
  [[nodiscard]] std::optional<SweepPoint> past_near_end(SweepPoint point, size_t axis) const;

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
    [[nodiscard]] double share_of(double value) const;  // of a range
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
