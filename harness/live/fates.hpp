#pragma once

#include <set>
#include <vector>

#include "harness/engine/live_plan.hpp"
#include "locogym/random.hpp"

namespace locogym {

// A network's hazards as they fall in one run. They follow from the seed alone, so every strategy meets the
// same.
class Fates {
 public:
  struct Change {
    NodeEvent event;
    double stretch = 1;  // the node's new slowdown over its old
  };

  Fates(const LivePlan& plan, int nodes, int64_t seed);

  // The time of the next event; infinity if there is none.
  [[nodiscard]] double next() const;
  // Lets it happen. A node is down while either its script or its churn says so.
  Change take();

  [[nodiscard]] bool is_down(int node) const {
    return nodes_[node].is_down_by_script || nodes_[node].is_down_by_churn;
  }
  [[nodiscard]] bool is_down_for_good(int node) const {
    return nodes_[node].is_down_by_script && nodes_[node].joins_to_come == 0;
  }
  // Of the node's next pass, at its present slowdown.
  double draw_step_seconds(int node);

 private:
  struct Fate {
    double spread;  // its drawn part of the slowdown
    double slowdown;
    Random jitter;
    Random churn;
    int joins_to_come = 0;
    bool is_down_by_script = false;
    bool is_down_by_churn = false;
  };

  void plan_churn(int node, double now);

  const Hazards& hazards_;
  double step_seconds_;
  std::vector<Fate> nodes_;
  size_t scripted_ = 0;  // events taken
  std::set<std::pair<double, int>> churn_;
};

}  // namespace locogym
