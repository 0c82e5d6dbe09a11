#pragma once

#include <map>
#include <vector>

#include "harness/comm/meeting.hpp"

namespace locogym {

// What one process tells another of a collective that they share.
struct Contribution {
  int64_t meeting = 0;                // the sender's number for it
  std::vector<Signature> signatures;  // of the sender's members, by rank
  std::vector<at::Tensor> pieces;     // flat; undefined where there is nothing to send
};

// One process's side of a collective whose members are in several. It decides what to send and what to
// make of what comes, and moves nothing itself.
//
// In round one every process sends every other its Contribution. For a reduction that is its whole
// subtrees, already reduced and cut to the part that the receiver is to finish. An all-reduce has a
// second round, in which each passes on the part that it finished.
class SpanningMeeting {
 public:
  SpanningMeeting(Meeting meeting, int64_t number, Placement placement, int process,
                  ParallelFor parallel_for);

  [[nodiscard]] const Meeting& meeting() const { return meeting_; }
  [[nodiscard]] int64_t number() const { return number_; }
  // The other processes that take part.
  [[nodiscard]] const std::vector<int>& peers() const { return peers_; }

  [[nodiscard]] Contribution contribution_for(int peer) const;
  // Takes all the peers' contributions. Returns this process's finished part if there is a second
  // round; otherwise the replies are now filled in. Throws CommunicationError if the calls disagree.
  at::Tensor combine(std::map<int, Contribution> contributions);
  // Round two. True once the replies are filled in.
  bool accept_part(int process, at::Tensor part);

 private:
  [[nodiscard]] const Signature& signature() const {
    return meeting_.calls[ranks_.at(process_).front()]->request.signature;
  }
  [[nodiscard]] std::vector<Subtree> subtrees_of(int process) const;
  [[nodiscard]] at::Tensor part_for(int process, const at::Tensor& whole) const;
  [[nodiscard]] std::span<const int> distinct_receivers(int process) const;
  at::Tensor finish_reduction(const std::map<int, Contribution>& contributions);
  void hand_out_pieces(const std::map<int, Contribution>& contributions);

  Meeting meeting_;
  int64_t number_;
  Placement placement_;
  int process_;
  ParallelFor parallel_for_;
  std::map<int, std::vector<int>> ranks_;  // each process's members
  std::vector<int> peers_;
  std::vector<Signature> own_signatures_;
  std::vector<Subtree> own_subtrees_;
  std::map<int, at::Tensor> finished_parts_;
};

}  // namespace locogym
