#pragma once

// What befalls the nodes of a run on the live clock (docs/live-clock.md).

#include <cstdint>
#include <optional>
#include <vector>

namespace locogym {

struct NodeEvent {
  enum class Kind : uint8_t { fail, join, slow, bandwidth };

  double at = 0;
  int node = 0;
  Kind kind = Kind::fail;
  double value = 0;  // the slowdown, or the bytes a second, from then on

  bool operator==(const NodeEvent&) const = default;
};

// Each node is up and down in turn, for exponentially distributed times.
struct Churn {
  double mean_seconds_to_failure = 0;
  double mean_seconds_to_repair = 0;

  bool operator==(const Churn&) const = default;
};

struct Hazards {
  std::vector<NodeEvent> events{};  // by time; a node's fails and joins alternate, and a fail comes first
  std::optional<Churn> churn{};
  double jitter = 0;        // the standard deviation of a step's time, over its mean
  double speed_spread = 1;  // each node draws a further slowdown from 1 to this
  double failure_timeout = 1;

  // Whether nothing happens that a stored trace could not be priced by.
  [[nodiscard]] bool are_none() const { return events.empty() && !churn && jitter == 0 && speed_spread == 1; }
  bool operator==(const Hazards&) const = default;
};

}  // namespace locogym
