#include "harness/live/deadlock.hpp"

#include <unordered_set>

namespace locogym {
namespace {

bool waits_for_good(const Participant& participant, const auto& is_blocked) {
  const Pause& pause = participant.pause;
  return participant.is_paused_at(Pause::Kind::calls) && std::isinf(pause.deadline) && !pause.calls.empty() &&
         std::ranges::all_of(pause.calls, is_blocked);
}

}  // namespace

bool may_be_deadlocked(const Roster& roster, int rank) {
  const auto names_its_peers = [](const auto& call) { return call->request.signature.peer != kAnySource; };
  return waits_for_good(roster[rank], [&](const auto& call) {
    const Request& request = call->request;
    return request.signature.operation != Operation::recv ||
           (names_its_peers(call) &&
            waits_for_good(roster[request.group->node_at(request.signature.peer)], names_its_peers));
  });
}

std::vector<int> find_deadlocked(const Roster& roster, std::vector<Dependence> dependences) {
  std::unordered_set<std::shared_ptr<PostedCall>> blocked;
  for (const Dependence& each : dependences) blocked.insert(each.calls.begin(), each.calls.end());

  const auto is_stuck = [&](int rank) {
    return waits_for_good(roster[rank], [&](const auto& call) { return blocked.contains(call); });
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
