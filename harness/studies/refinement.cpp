#include "harness/studies/refinement.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace locogym {

size_t Refinement::next_axis() {
  if (axes_left_.empty()) {
    axes_left_.resize(space_.axis_count());
    std::iota(axes_left_.begin(), axes_left_.end(), 0);
    // A choice of two is seldom worth asking again, so it has only every third turn.
    const auto is_switch = [&](size_t axis) { return space_.is_switch(axis); };
    if (turns_++ % 3 != 0 && !std::ranges::all_of(axes_left_, is_switch))
      std::erase_if(axes_left_, is_switch);
  }
  std::swap(axes_left_[generator_() % axes_left_.size()], axes_left_.back());
  const size_t axis = axes_left_.back();
  axes_left_.pop_back();
  return axis;
}

Refinement::Move Refinement::draw_move() {
  constexpr double kShortest = 0.06;
  constexpr double kLongest = 0.2;
  Move move;
  for (int count = 0; count < 2; ++count) {
    const size_t axis = next_axis();
    const double length = std::lerp(kShortest, kLongest, as_share(generator_()));
    move[axis] = generator_() % 2 == 0 ? length : -length;
  }
  return move;
}

std::vector<SweepPoint> Refinement::around(const SweepPoint& leader,
                                           const std::function<bool(const SweepPoint&)>& is_open) {
  constexpr int kMostDraws = 200;
  const std::map<SweepPoint, Move> before = std::exchange(last_moves_, {});
  std::vector<SweepPoint> points;
  const auto propose = [&](const Move& move) {
    SweepPoint point = leader;
    bool is_whole = true;
    for (const auto& [axis, share] : move) is_whole = space_.shift(point, axis, share) && is_whole;
    if (std::ranges::count(points, point) > 0 || !is_open(point)) return;
    if (is_whole) last_moves_.emplace(point, move);
    points.push_back(std::move(point));
  };
  if (const auto gained = before.find(leader); gained != before.end()) propose(gained->second);
  for (int draw = 0; draw < kMostDraws && points.empty(); ++draw) {
    Move move = draw_move();
    propose(move);
    for (auto& [axis, share] : move) share = -share;
    propose(move);
  }
  return points;
}

}  // namespace locogym
