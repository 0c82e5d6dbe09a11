#include "harness/comm/stall_detector.hpp"

#include <algorithm>

namespace locogym {

bool StallDetector::begin_round_if_due(bool suspicious) {
  using namespace std::chrono_literals;
  const auto pause = suspicious ? 20ms : 1000ms;
  if (awaited_ > 0 || (!looks_stalled_ && Clock::now() - round_began_ < pause)) return false;
  std::ranges::fill(answers_, std::nullopt);
  awaited_ = static_cast<int>(answers_.size());
  round_began_ = Clock::now();
  return true;
}

std::optional<Standstill> StallDetector::accept(int rank, RankStatus status) {
  answers_[rank] = std::move(status);
  if (--awaited_ > 0) return std::nullopt;
  int64_t in_flight = 0;
  Standstill standstill;
  for (const auto& answer : answers_) {
    in_flight += answer->sent - answer->received;
    standstill.progress += answer->sent + answer->settled;
    standstill.nodes.insert(standstill.nodes.end(), answer->nodes.begin(), answer->nodes.end());
  }
  looks_stalled_ =
      in_flight == 0 && std::ranges::all_of(answers_, [](const auto& answer) { return answer->stalled; });
  const bool unchanged = std::exchange(previous_, answers_) == answers_;
  return looks_stalled_ && unchanged ? std::optional(standstill) : std::nullopt;
}

std::vector<int> StallDetector::silent_for(Clock::duration patience) const {
  std::vector<int> silent;
  if (awaited_ == 0 || Clock::now() - round_began_ < patience) return silent;
  for (int rank = 0; rank < std::ssize(answers_); ++rank) {
    if (!answers_[rank]) silent.push_back(rank);
  }
  return silent;
}

}  // namespace locogym
