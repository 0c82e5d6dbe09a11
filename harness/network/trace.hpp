#pragma once

// What each node did, in order: enough to price a run on any network without training again.
// docs/database.md gives the byte format.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "harness/network/accounting.hpp"

namespace locogym {

// A step begins. Events before a node's first one happened in init_node.
struct StepBegins {
  bool operator==(const StepBegins&) const = default;
};

// The node computed: its forward and backward pass, or its strategy's own work.
struct Computed {
  bool in_model = false;
  int64_t nanoseconds = 0;
  bool operator==(const Computed&) const = default;
};

// The node issued a call. Each node numbers its calls from 0. The k-th collective that a node issues
// in a group meets the k-th of the other members.
struct Issued {
  Call call;
  std::vector<int> members;  // node numbers by rank; empty for all nodes in order
  int64_t context = 0;       // tells apart groups of the same members
  bool operator==(const Issued&) const = default;
};

// The node waited for its own call number `call`. A send is never waited for. For a receive, `source`
// is the sending node and `source_call` that node's number for the send; otherwise both are 0.
struct Awaited {
  int64_t call = 0;
  int source = 0;
  int64_t source_call = 0;
  bool operator==(const Awaited&) const = default;
};

using TraceEvent = std::variant<StepBegins, Computed, Issued, Awaited>;

void append_event(std::string& events, const TraceEvent& event);

// Reads back what append_event wrote, one event at a time. Throws UsageError on damage.
class TraceReader {
 public:
  explicit TraceReader(std::string_view events) : rest_(events) {}
  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  TraceEvent next();

 private:
  std::string_view rest_;
};

// One stored row: every node's events for some whole steps, compressed.
std::string pack_trace(std::span<const std::string> events_by_node);
// Appends a row's events to each node's.
void unpack_trace(std::string_view row, std::span<std::string> events_by_node);

}  // namespace locogym
