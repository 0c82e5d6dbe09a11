#include "harness/live/deadlock.hpp"

#include <unordered_set>

namespace locogym {

std::vector<int> find_deadlocked(const Roster& roster, std::vector<Dependence> dependences) {
  std::unordered_set<std::shared_ptr<PostedCall>> blocked;
  for (const Dependence& each : dependences) blocked.insert(each.calls.begin(), each.calls.end());

  const auto is_stuck = [&](int rank) {
    const Pause& pause = roster[rank].pause;
    return roster[rank].is_paused_at(Pause::Kind::calls) && std::isinf(pause.deadline) &&
           !pause.calls.empty() &&
           std::ranges::all_of(pause.calls, [&](const auto& call) { return blocked.contains(call); });
  };
  // One who is not stuck may yet make the awaited call, which frees others in turn.
  const auto release = [&](const Dependence& each) {
    if (std::ranges::any_of(each.awaited, is_stuck)) return false;
    for (const auto& call : each.calls) blocked.erase(call);
    return true;
  };
  while (std::erase_if(dependences, release) > 0) continue;

  std::vector<int> ranks;
  for (const Participant& each : roster) {
    if (is_stuck(each.rank)) ranks.push_back(each.rank);
  }
  return ranks;
}

}  // namespace locogym
