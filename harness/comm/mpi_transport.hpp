#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <variant>

#include "harness/comm/cluster.hpp"
#include "harness/comm/exchange.hpp"
#include "harness/comm/spanning_meeting.hpp"
#include "harness/comm/stall_detector.hpp"

namespace locogym {

// Another rank has ended the run; the message is its account of why.
class RemoteFailure : public std::runtime_error {
 public:
  RemoteFailure(const std::string& message, int kind) : std::runtime_error(message), kind(kind) {}
  int kind;  // as given to announce_failure
};

// Joins the exchanges of all ranks. One progress thread does all of it, so transfers go on while the
// nodes compute. The cluster is this object's alone until it is closed.
class MpiTransport final : public Remote {
 public:
  // A rank that answers nothing for this long is taken to be dead.
  static constexpr std::chrono::seconds kSilenceLimit{300};

  MpiTransport(Cluster& cluster, Exchange& exchange);
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;
  ~MpiTransport() override { close(); }

  // Sends what is queued, and gives the cluster back.
  void close();

  void begin(Meeting meeting) override { enqueue(std::move(meeting)); }
  void forward(std::shared_ptr<PostedCall> send) override { enqueue(std::move(send)); }
  std::optional<Meeting> unmet() override;
  void forget_strategy_calls() override;

  // Stops the run on every other rank with a RemoteFailure.
  void announce_failure(const std::string& message, int kind);
  // On rank 0: the ranks that have left a question unanswered for that long. From the first call on,
  // they are asked often.
  std::vector<int> silent_ranks(std::chrono::milliseconds patience);

 private:
  enum class Kind : uint8_t { contribution, finished_part, message, ask_status, status, settle, failure };
  using Job = std::variant<Meeting, std::shared_ptr<PostedCall>>;

  void enqueue(Job job);
  void progress();
  bool work_once();
  void start(Meeting meeting);
  void start(const std::shared_ptr<PostedCall>& send);
  void advance(uint64_t key);
  void accept_part(int64_t meeting, int process, at::Tensor part);
  void release(const SpanningMeeting& meeting);

  void send_data(int peer, Kind kind, const std::string& details, const std::vector<at::Tensor>& pieces);
  void tell_others(Kind kind, const std::string& details);
  void receive(const Packet& packet);
  void receive_data(Kind kind, int peer, std::string_view details, std::vector<at::Tensor> pieces);

  void watch_over_ranks();
  RankStatus own_status();
  void consider(int rank, RankStatus status);
  void settle_up_to(int64_t epoch);

  Cluster& cluster_;
  Exchange& exchange_;
  Placement placement_;

  std::mutex queue_mutex_;
  std::condition_variable queued_;
  std::deque<Job> queue_;
  bool closing_ = false;

  std::mutex mutex_;  // guards the cluster, and all below
  int64_t meetings_begun_ = 0;
  std::map<uint64_t, std::deque<SpanningMeeting>> in_round_one_;                // by group key
  std::map<int64_t, SpanningMeeting> in_round_two_;                             // by number
  std::map<std::pair<uint64_t, int>, std::deque<Contribution>> contributions_;  // by group key and sender
  std::multimap<int64_t, std::pair<int, at::Tensor>> early_parts_;
  int64_t sent_ = 0;
  int64_t received_ = 0;
  int64_t epoch_ = 0;  // how often the job has met its any-source receives
  int64_t settled_ = 0;
  std::optional<int64_t> settled_before_;
  StallDetector detector_;
  StallDetector::Clock::time_point last_asked_ = StallDetector::Clock::now();
  std::atomic<bool> roll_call_ = false;
  std::thread thread_;
};

}  // namespace locogym
