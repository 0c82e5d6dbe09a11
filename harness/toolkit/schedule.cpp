#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <mutex>
#include <numbers>
#include <set>
#include <sstream>

#include "locogym/optimizer.hpp"

namespace locogym {

struct Schedule::Shape {
  enum class Kind : uint8_t { constant, cosine, linear, wsd, table };

  struct Point {
    double place = 0;  // a step, or a share of the run
    double factor = 0;
    auto operator<=>(const Point&) const = default;
  };

  Kind kind = Kind::constant;
  int64_t warmup_steps = 0;
  double min_factor = 0;
  double decay_share = 0;
  std::vector<Point> points{};
  bool has_shares = false;

  auto operator<=>(const Shape&) const = default;

  void read_points(Options& own);
  [[nodiscard]] double from_table(double place) const;
};

namespace {

// NaN unless it is one of 0 or more.
double number_in(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_sound = error == std::errc() && end == text.data() + text.size() && std::isfinite(value);
  return is_sound && value >= 0 ? value : NAN;
}

}  // namespace

void Schedule::Shape::read_points(Options& own) {
  const std::string text = own.text("points", "", "FACTOR@STEP/..., or with shares of the run, as 1@80%");
  has_shares = text.ends_with('%');
  std::istringstream items(text + "/");
  for (std::string item; std::getline(items, item, '/');) {
    const size_t at = item.find('@');
    std::string place = at == std::string::npos ? "" : item.substr(at + 1);
    const bool is_share = place.ends_with('%');
    if (is_share) place.pop_back();
    const Point point{number_in(place) / (is_share ? 100 : 1), number_in(item.substr(0, at))};
    const bool follows = points.empty() ? point.place >= 0 : point.place > points.back().place;
    const bool is_in_a_step = !is_share && point.place != std::floor(point.place);
    if (!follows || is_in_a_step || std::isnan(point.factor) ||
        (is_share != has_shares && point.place != 0)) {
      own.refuse(
          "points",
          fmt::format("fails at '{}'. Write FACTOR@STEP for rising whole steps, as 0@0/1@20/0.1@300; or "
                      "give them all as shares of the run, as 0@0/1@10%/0.1@100%",
                      item));
    }
    points.push_back(point);
  }
}

double Schedule::Shape::from_table(double place) const {
  const auto next = std::ranges::upper_bound(points, place, {}, &Point::place);
  if (next == points.begin()) return next->factor;
  const Point& last = *std::prev(next);
  if (next == points.end()) return last.factor;
  return std::lerp(last.factor, next->factor, (place - last.place) / (next->place - last.place));
}

Schedule::Schedule(Options& options) {
  using Kind = Shape::Kind;
  const std::vector<std::string> names{"constant", "cosine", "linear", "wsd", "table"};
  Options own = options.group("schedule");
  const std::string name = own.choice("name", "constant", names, "how the rate changes");
  Shape shape{.kind = static_cast<Kind>(std::ranges::find(names, name) - names.begin())};

  const auto takes = [&](const char* key, bool has_effect, const char* remedy) {
    if (!has_effect && own.given(key))
      own.refuse(key, fmt::format("has no effect on a {} rate; add schedule={}", name, remedy));
    return has_effect;
  };
  const bool decays = shape.kind != Kind::constant && shape.kind != Kind::table;
  if (takes("warmup_steps", decays, "cosine"))
    shape.warmup_steps = own.integer("warmup_steps", 0, Range::at_least(0), "steps of linear warm-up from 0");
  if (takes("min_factor", decays, "cosine"))
    shape.min_factor = own.number("min_factor", 0, Range::between(0, 1), "share of the rate left at the end");
  if (takes("decay_share", shape.kind == Kind::wsd, "wsd"))
    shape.decay_share =
        own.number("decay_share", 0.2, Range::share(), "share of the run in which the rate falls");
  if (takes("points", shape.kind == Kind::table, "table")) shape.read_points(own);

  static std::mutex mutex;
  static std::set<Shape> shapes;
  const std::scoped_lock lock(mutex);
  shape_ = &*shapes.insert(std::move(shape)).first;
}

double Schedule::factor(const Node& node) const {
  const Shape& shape = *shape_;
  if (shape.kind == Shape::Kind::constant) return 1;
  const auto step = static_cast<double>(node.local_step());
  const auto steps = static_cast<double>(node.max_steps());
  if (shape.kind == Shape::Kind::table) return shape.from_table(shape.has_shares ? step / steps : step);

  const auto warmup = static_cast<double>(shape.warmup_steps);
  if (step < warmup) return step / warmup;
  const double start =
      shape.kind == Shape::Kind::wsd ? std::max(warmup, steps - shape.decay_share * steps) : warmup;
  const double progress = std::clamp((step - start) / std::max(1.0, steps - start), 0.0, 1.0);
  const double left =
      shape.kind == Shape::Kind::cosine ? (1 + std::cos(std::numbers::pi * progress)) / 2 : 1 - progress;
  return shape.min_factor + (1 - shape.min_factor) * left;
}

}  // namespace locogym
