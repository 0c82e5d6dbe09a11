#include "harness/network/hazards.hpp"

#include <algorithm>
#include <set>

#include "harness/network/topology_part.hpp"

namespace locogym {
namespace {

NodeEvent read_event(const Json& object, const std::string& what) {
  const std::vector<std::string> kinds{"fail", "join", "slow", "bandwidth"};  // in the order of Kind
  const TopologyPart part(object, {"at", "node", "do", "slowdown", "bandwidth"}, what);
  for (const char* key : {"at", "node", "do"}) {
    if (!part.has(key))
      part.refuse(fmt::format(R"(has no '{}'; write it as {{"at": "3s", "node": 0, "do": "fail"}})", key));
  }
  const std::string deed = part.text("do");
  const auto found = std::ranges::find(kinds, deed);
  if (found == kinds.end()) part.refuse(fmt::format("cannot do '{}'. {}", deed, suggest(deed, kinds)));
  NodeEvent event{part.duration("at"), part.node_number(part.text("node")),
                  static_cast<NodeEvent::Kind>(found - kinds.begin())};

  const auto takes = [&](const char* key, NodeEvent::Kind kind, const char* example) {
    if (event.kind == kind && !part.has(key))
      part.refuse(fmt::format(R"(has no '{0}'; give the one that holds from then on, as in "{0}": {1})", key,
                              example));
    if (event.kind != kind && part.has(key))
      part.refuse(fmt::format("has a '{}', which means nothing to '{}'; remove it", key, deed));
    return event.kind == kind;
  };
  if (takes("slowdown", NodeEvent::Kind::slow, "3")) event.value = part.factor("slowdown");
  if (takes("bandwidth", NodeEvent::Kind::bandwidth, R"("10Mbit")"))
    event.value = part.bandwidth("bandwidth");
  return event;
}

void require_alternation(const std::vector<NodeEvent>& events, const TopologyPart& top) {
  std::set<int> down;
  for (const auto& [at, node, kind, value] : events) {
    if (kind == NodeEvent::Kind::fail && !down.insert(node).second)
      top.refuse(
          fmt::format("has node {} fail at {} s, when it is down already; put a join between", node, at));
    if (kind == NodeEvent::Kind::join && down.erase(node) == 0) {
      top.refuse(fmt::format(
          "has node {} join at {} s, when it is up; put a fail before that, at 0s for a node that comes late",
          node, at));
    }
  }
}

Churn read_churn(const Json& object, const std::string& what) {
  const TopologyPart part(object, {"mttf", "mttr"}, what);
  if (!part.has("mttf") || !part.has("mttr") || part.duration("mttf") <= 0 || part.duration("mttr") <= 0)
    part.refuse(
        "needs a mean time to failure and one to repair, both above zero, as in mttf 60s and mttr 5s");
  return {part.duration("mttf"), part.duration("mttr")};
}

}  // namespace

Hazards read_hazards(const TopologyPart& top, const std::string& name) {
  Hazards hazards;
  for (const Json& event : top.collection("events", Json::array())) {
    hazards.events.push_back(
        read_event(event, fmt::format("event {} of network '{}'", hazards.events.size() + 1, name)));
  }
  std::ranges::stable_sort(hazards.events, {}, &NodeEvent::at);
  require_alternation(hazards.events, top);
  if (top.has("churn"))
    hazards.churn =
        read_churn(top.collection("churn", Json::object()), fmt::format("the churn of network '{}'", name));
  if (top.has("jitter")) hazards.jitter = top.number("jitter", 0, 10, "a number from 0 to 10, such as 0.1");
  if (top.has("speed_spread"))
    hazards.speed_spread = top.number("speed_spread", 1, 1e9, "a number of 1 or more");
  if (top.has("failure_timeout")) hazards.failure_timeout = top.duration("failure_timeout");
  return hazards;
}

}  // namespace locogym
