#include "harness/studies/search_space.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <boost/random/sobol.hpp>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "harness/base/json_input.hpp"
#include "harness/engine/run_config.hpp"

namespace locogym {
namespace {

// Splits at commas, except those inside [ ] and those that a backslash precedes.
std::vector<std::string> listed_values(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  for (const char c : text) {
    depth += static_cast<int>(c == '[') - static_cast<int>(c == ']');
    if (c == ',' && values.back().ends_with('\\')) {
      values.back().back() = ',';
    } else if (c == ',' && depth <= 0) {
      values.emplace_back();
    } else if (c != ' ' || !values.back().empty()) {
      values.back() += c;
    }
  }
  return values;
}

}  // namespace

SearchSpace::Axis SearchSpace::axis_from(const std::string& text) {
  const auto refuse = [&](std::string_view reason) {
    throw UsageError(
        fmt::format("--vary '{}' {}; write KEY=a,b,c or KEY=LOW..HIGH or KEY=log:LOW..HIGH", text, reason));
  };
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) refuse("has no key");
  Axis axis{.key = text.substr(0, equals)};
  if (axis.key.find('.') == std::string::npos) std::ranges::replace(axis.key, '-', '_');
  std::string values = text.substr(equals + 1);
  axis.is_logarithmic = values.starts_with("log:");
  if (axis.is_logarithmic) values.erase(0, 4);

  const size_t dots = values.find("..");
  const auto number = [](const std::string& part) {
    return Json::parse(part, nullptr, /*allow_exceptions=*/false);
  };
  const Json low = dots == std::string::npos ? Json() : number(values.substr(0, dots));
  if (!low.is_number() && !axis.is_logarithmic) {
    axis.values = listed_values(values);
    for (const std::string& value : axis.values) {
      if (value.empty()) refuse("has an empty value");
      if (std::ranges::count(axis.values, value) > 1) refuse(fmt::format("has '{}' twice", value));
    }
    return axis;
  }
  const Json high = low.is_number() ? number(values.substr(dots + 2)) : Json();
  if (!high.is_number() || low >= high) refuse("is not a range from a lower number to a higher");
  if (axis.is_logarithmic && low <= 0) refuse("is a logarithmic range that does not lie above zero");
  axis.low = low;
  axis.high = high;
  axis.is_whole = low.is_number_integer() && high.is_number_integer();
  return axis;
}

SearchSpace::SearchSpace(const std::vector<std::string>& axes) {
  for (const std::string& text : axes) {
    Axis axis = axis_from(text);
    if (varies(axis.key)) {
      throw UsageError(fmt::format("--vary names '{}' twice; list its values once", axis.key));
    }
    axes_.push_back(std::move(axis));
  }
}

std::string SearchSpace::Axis::value_at(double share) const {
  if (!values.empty()) return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
  const double end = is_whole ? high + 1 : high;
  const double value = is_logarithmic ? low * std::pow(end / low, share) : std::lerp(low, end, share);
  if (is_whole) return fmt::format("{:.0f}", std::min(std::floor(value), high));
  // Short enough to read and to type again, with three digits left for where in the range it lies.
  const double lost_digits = std::log10(std::max(std::abs(low), std::abs(high)) / (high - low));
  const int digits = 3 + std::max(0, static_cast<int>(lost_digits));
  return fmt::format("{}", std::clamp(std::stod(fmt::format("{:.{}g}", value, digits)), low, high));
}

double SearchSpace::Axis::share_of(double value) const {
  const double end = is_whole ? high + 1 : high;
  const double middle = is_whole ? value + 0.5 : value;
  return is_logarithmic ? std::log(middle / low) / std::log(end / low) : (middle - low) / (end - low);
}

SweepPoint SearchSpace::point_with(const Settings& values, const char* flag) const {
  SweepPoint point;
  std::vector<std::string> keys;
  for (const Axis& axis : axes_) {
    keys.push_back(axis.key);
    const auto given = values.find(axis.key);
    std::string value = given == values.end() ? axis.value_at(0.5) : given->second;
    const Json number = Json::parse(value, nullptr, /*allow_exceptions=*/false);
    const bool is_in_range = (axis.is_whole ? number.is_number_integer() : number.is_number()) &&
                             number >= axis.low && number <= axis.high;
    if (axis.values.empty() ? !is_in_range : std::ranges::count(axis.values, value) == 0) {
      throw UsageError(
          fmt::format("{} gives {}={}, which is not searched; give one of {}, or widen that with --vary",
                      flag, axis.key, value,
                      axis.values.empty() ? fmt::format("{}..{}", axis.low, axis.high)
                                          : fmt::to_string(fmt::join(axis.values, ","))));
    }
    // Spelt as value_at spells it, so that no point is tried twice.
    if (axis.values.empty()) value = fmt::format("{}", number.get<double>());
    point.emplace_back(axis.key, value);
  }
  for (const auto& [key, value] : values) {
    if (!varies(key))
      throw UsageError(
          fmt::format("{} gives '{}', which is not searched. {}", flag, key, suggest(key, keys)));
  }
  return point;
}

bool SearchSpace::shift(SweepPoint& point, size_t axis, double share) const {
  const Axis& along = axes_[axis];
  std::string& value = point[axis].second;
  if (!along.values.empty()) {
    const auto next = std::ranges::find(along.values, value) - along.values.begin() + (share > 0 ? 1 : -1);
    if (next >= 0 && next < std::ssize(along.values)) value = along.values[next];
    return true;
  }
  const double now = along.share_of(std::stod(value));
  const double reached = std::clamp(now + share, now / 2, (now + 1) / 2);
  value = along.value_at(reached);
  return reached == now + share;
}

std::optional<SweepPoint> SearchSpace::past_near_end(SweepPoint point, size_t axis) const {
  constexpr double kEdge = 0.05;
  const Axis& along = axes_[axis];
  if (!along.values.empty()) return std::nullopt;
  const double value = std::stod(point[axis].second);
  const bool is_low = value == along.low || along.share_of(value) < kEdge;
  if (!is_low && value != along.high && along.share_of(value) <= 1 - kEdge) return std::nullopt;
  const double hair = along.is_whole ? 1 : 1e-6 * (along.is_logarithmic ? along.low : along.high - along.low);
  point[axis].second = fmt::format("{}", is_low ? along.low - hair : along.high + hair);
  return point;
}

std::vector<SweepPoint> SearchSpace::grid() const {
  std::vector<SweepPoint> points(1);
  for (const Axis& axis : axes_) {
    if (axis.values.empty()) {
      throw UsageError(
          fmt::format("'{}' is varied over a range, which needs --trials; or list its values", axis.key));
    }
    if (points.size() * axis.values.size() > kMostPoints) {
      throw UsageError(fmt::format("the grid has over {} points; sample it with --trials", kMostPoints));
    }
    std::vector<SweepPoint> longer;
    for (const SweepPoint& point : points) {
      for (const std::string& value : axis.values) longer.emplace_back(point).emplace_back(axis.key, value);
    }
    points = std::move(longer);
  }
  return points;
}

bool SearchSpace::varies(const std::string& key) const {
  return std::ranges::count(axes_, key, &Axis::key) > 0;
}

std::vector<SweepPoint> SearchSpace::draw_points(int count, const char* flag,
                                                 const std::function<double()>& draw) const {
  std::vector<SweepPoint> points;
  std::set<SweepPoint> seen;
  for (int64_t draws = 0; std::ssize(points) < count; ++draws) {
    if (draws > 1000 + int64_t{50} * count) {
      throw UsageError(fmt::format("{} is {}, but only {} different points were found; lower it", flag, count,
                                   points.size()));
    }
    SweepPoint point;
    for (const Axis& axis : axes_) point.emplace_back(axis.key, axis.value_at(draw()));
    if (seen.insert(point).second) points.push_back(std::move(point));
  }
  return points;
}

std::vector<SweepPoint> SearchSpace::sample(int count, uint64_t seed) const {
  std::mt19937_64 generator(seed);
  return draw_points(count, "--trials", [&] { return as_share(generator()); });
}

std::vector<SweepPoint> SearchSpace::spread(int count, uint64_t seed) const {
  std::vector<uint64_t> shifts(axes_.size());
  std::ranges::generate(shifts, std::mt19937_64(seed));
  boost::random::sobol sequence(axes_.size());
  size_t drawn = 0;
  return draw_points(count, "--tune", [&] {
    // Boost leaves out the origin, without which the first 2ᵏ points would not fall one in each 2ᵏth of an
    // axis.
    const uint64_t place = drawn < axes_.size() ? 0 : sequence();
    return as_share(place ^ shifts[drawn++ % axes_.size()]);
  });
}

Json request_at(Json request, const SweepPoint& point) {
  const std::vector<OptionInfo> settings = RunConfig::keys();
  for (const auto& [key, value] : point) {
    if (key.find('.') != std::string::npos) continue;
    if (std::ranges::find(settings, key, &OptionInfo::key) == settings.end()) {
      throw UsageError(fmt::format(
          "cannot vary '{0}', which is no setting of `run`; a strategy's option is written strategy.{0}",
          key));
    }
    RunConfig::lay_over(request, key, value);
  }
  for (const auto& [key, value] : point) {
    const size_t dot = key.find('.');
    if (dot == std::string::npos) continue;
    const std::string component = key.substr(0, dot);
    const auto setting = std::ranges::find(settings, component, &OptionInfo::key);
    if (setting == settings.end() || setting->type != "text" || component == "network") {
      throw UsageError(fmt::format(
          "cannot vary '{0}'; an option begins with strategy, model, data or sharding, as in strategy.{0}",
          key));
    }
    Spec spec = spec_from_json(request.value(component, Json(setting->fallback)), component);
    spec.settings[key.substr(dot + 1)] = value;
    request[component] = {{"name", spec.name}, {"options", spec.settings}};
  }
  return request;
}

}  // namespace locogym
