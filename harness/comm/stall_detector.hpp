#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace locogym {

// One rank's answer when rank 0 asks how it is doing.
struct RankStatus {
  bool stalled = false;  // every node waits, and nothing is queued to send
  int64_t sent = 0;      // packets of data
  int64_t received = 0;
  int64_t settled = 0;               // times that it has met any-source receives
  std::vector<std::string> nodes{};  // what each is doing, if stalled

  bool operator==(const RankStatus&) const = default;
};

template <class Archive>
void fields(Archive& archive, RankStatus& value) {
  archive(value.stalled, value.sent, value.received, value.settled, value.nodes);
}

struct Standstill {
  int64_t progress = 0;  // equal for two standstills only if nothing happened between them
  std::vector<std::string> nodes{};
};

// Rank 0's view of the job, from rounds of asking every rank for its status. If two rounds in a row
// find all stalled with the same counts, and as many packets received as sent, nothing can ever
// move. The rounds are the job's heartbeat too.
class StallDetector {
 public:
  using Clock = std::chrono::steady_clock;

  explicit StallDetector(int ranks) : answers_(ranks) {}

  // Whether to start a round now; if so, it has begun. They come often while `suspicious`.
  bool begin_round_if_due(bool suspicious);
  // Returns the standstill, if this answer proves one.
  std::optional<Standstill> accept(int rank, RankStatus status);
  // The ranks that have left the current round unanswered for that long.
  [[nodiscard]] std::vector<int> silent_for(Clock::duration patience) const;
  // After anything that changes nodes without a packet of data.
  void forget() { previous_.clear(); }

 private:
  std::vector<std::optional<RankStatus>> answers_;
  std::vector<std::optional<RankStatus>> previous_;
  int awaited_ = 0;
  bool looks_stalled_ = false;
  Clock::time_point round_began_ = Clock::now();
};

}  // namespace locogym
