#pragma once

// The points that `sweep --refine` tries (docs/studies.md, "Tuning").

#include <map>
#include <random>

#include "harness/studies/search_space.hpp"

namespace locogym {

class Refinement {
 public:
  Refinement(const SearchSpace& space, uint64_t seed) : space_(space), generator_(~seed) {}

  // The next points to try near `leader`, each of which `is_open`; empty if it can find none. A move that
  // has just gained is made again, if it had its full length. Otherwise there are two, on opposite sides of
  // the leader where they can be, so that on a slope one of them gains.
  std::vector<SweepPoint> around(const SweepPoint& leader,
                                 const std::function<bool(const SweepPoint&)>& is_open);

 private:
  using Move = std::map<size_t, double>;  // by axis, a share of its range

  size_t next_axis();
  Move draw_move();

  const SearchSpace& space_;
  std::mt19937_64 generator_;
  std::vector<size_t> axes_left_;  // each axis has its turn before any has another
  size_t turns_ = 0;
  std::map<SweepPoint, Move> last_moves_;  // by the point that each led to
};

}  // namespace locogym
