#include "harness/network/fair_shares.hpp"

#include <algorithm>
#include <utility>

namespace locogym {
namespace {

// Relative. Without it, rounding could pass a change round a ring of lanes for ever.
constexpr double kRateRounding = 1e-12;

bool same_level(double a, double b) { return a == b || std::abs(a - b) <= kRateRounding * std::min(a, b); }

}  // namespace

int FairShares::add_lane(double capacity) {
  lanes_.push_back({capacity});
  return static_cast<int>(lanes_.size()) - 1;
}

void FairShares::set_capacity(int lane, double capacity) {
  lanes_[lane].capacity = capacity;
  unsettle(lane);
}

int FairShares::add_stream(const std::vector<Crossing>& crossings, double most_rate) {
  const std::vector<User>& neighbours = lanes_[crossings.front().lane].users;
  const auto equal = std::ranges::find_if(neighbours, [&](const User& user) {
    return routes_[user.route].most_rate == most_rate && routes_[user.route].crossings == crossings;
  });
  const int route = equal != neighbours.end() ? equal->route : open_route(crossings, most_rate);
  ++routes_[route].streams;
  note_change(route);
  return route;
}

int FairShares::open_route(const std::vector<Crossing>& crossings, double most_rate) {
  if (free_routes_.empty()) {
    free_routes_.push_back(static_cast<int>(routes_.size()));
    routes_.emplace_back();
  }
  const int number = free_routes_.back();
  free_routes_.pop_back();
  Route& route = routes_[number];
  route.crossings = crossings;
  route.most_rate = most_rate;
  for (const auto& [lane, weight] : crossings) lanes_[lane].users.push_back({number, weight});
  route.limits = limits_of(route);
  return number;
}

void FairShares::remove_stream(int route) {
  note_change(route);
  if (--routes_[route].streams > 0) return;
  for (const Crossing& crossing : routes_[route].crossings)
    std::erase_if(lanes_[crossing.lane].users, [&](const User& user) { return user.route == route; });
  free_routes_.push_back(route);
}

void FairShares::note_change(int route) {
  note_rate_change(route);
  for (const Crossing& crossing : routes_[route].crossings) unsettle(crossing.lane);
}

void FairShares::note_rate_change(int route) {
  if (!std::exchange(routes_[route].has_changed, true)) changing_.push_back(route);
}

void FairShares::unsettle(int lane) {
  if (!std::exchange(lanes_[lane].is_unsettled, true)) unsettled_.push_back(lane);
}

const std::vector<int>& FairShares::settle() {
  for (; !unsettled_.empty(); unsettled_.pop_front()) {
    Lane& lane = lanes_[unsettled_.front()];
    // It stays marked meanwhile: a lane's own level is no reason to work it out again.
    if (const double level = level_of(unsettled_.front()); !same_level(level, lane.level)) {
      lane.level = level;
      for (const User& user : lane.users) follow_levels(user.route);
    }
    lane.is_unsettled = false;
  }
  changed_.clear();
  changed_.swap(changing_);
  for (const int route : changed_) routes_[route].has_changed = false;
  return changed_;
}

double FairShares::level_of(int lane) {
  double demand = 0;
  claims_.clear();
  for (const auto& [number, weight] : lanes_[lane].users) {
    const Route& route = routes_[number];
    claims_.push_back({route.limits.claim_on(lane), weight * route.streams});
    demand += claims_.back().most_rate * claims_.back().weight;
  }
  double left = lanes_[lane].capacity;
  if (demand <= left * (1 + kRateRounding)) return INFINITY;

  // Those that are held below an even share leave the rest to the others.
  while (true) {
    double weight = 0;
    for (const Claim& claim : claims_) weight += claim.weight;
    const double share = left / weight;
    const auto held =
        std::ranges::partition(claims_, [&](const Claim& claim) { return claim.most_rate >= share; });
    if (held.empty()) return share;
    for (const Claim& claim : held) left -= claim.most_rate * claim.weight;
    claims_.erase(held.begin(), held.end());
  }
}

FairShares::Limits FairShares::limits_of(const Route& route) const {
  Limits limits{route.most_rate, -1, route.most_rate};
  for (const Crossing& crossing : route.crossings) {
    const double level = lanes_[crossing.lane].level;
    limits.rate_elsewhere = std::min(limits.rate_elsewhere, std::max(level, limits.rate));
    if (level >= limits.rate) continue;
    limits.rate = level;
    limits.tightest = crossing.lane;
  }
  return limits;
}

void FairShares::follow_levels(int number) {
  Route& route = routes_[number];
  const Limits before = std::exchange(route.limits, limits_of(route));
  if (route.limits == before) return;
  if (route.limits.rate != before.rate) note_rate_change(number);
  for (const Crossing& crossing : route.crossings) {
    // A claim counts only up to the lane's level, and a lane with room stays so if a claim falls.
    const double level = lanes_[crossing.lane].level;
    const double was = std::min(level, before.claim_on(crossing.lane));
    const double is = std::min(level, route.limits.claim_on(crossing.lane));
    if (is > was || (is < was && std::isfinite(level))) unsettle(crossing.lane);
  }
}

}  // namespace locogym
