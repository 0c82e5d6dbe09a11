#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "harness/comm/carrier.hpp"
#include "harness/comm/mailbox.hpp"
#include "harness/comm/meeting.hpp"
#include "harness/comm/scheduler.hpp"

namespace locogym {

// Carries what concerns nodes in other processes. begin() and forward() only queue work: they come
// under the exchange's lock, so that their order is the order of the nodes' calls.
class Remote {
 public:
  virtual ~Remote() = default;
  // All of this process's members have arrived. It ends with Exchange::release for each.
  virtual void begin(Meeting meeting) = 0;
  // It ends with Exchange::post in the receiver's process.
  virtual void forward(std::shared_ptr<PostedCall> send) = 0;
  // These two back the exchange's methods of the same purpose, and come without its lock.
  virtual std::optional<Meeting> unmet() = 0;
  virtual void forget_strategy_calls() = 0;
};

// Matches the calls of one process's nodes. Alone it is the thread transport: a collective is carried
// out in shared memory by its last member to arrive. Thread-safe.
class Exchange final : public Carrier {
 public:
  Exchange(Scheduler& scheduler, int nodes);

  [[nodiscard]] int nodes() const override { return nodes_; }
  [[nodiscard]] Scheduler& scheduler() const override { return scheduler_; }
  void connect(Remote* remote) { remote_ = remote; }

  void post(const std::shared_ptr<PostedCall>& call) override;
  void wait(int node, const std::shared_ptr<PostedCall>& call) override;
  Answer answer(const Question& question, const Calls& calls) override;
  void release(PostedCall& call);

  // For the scheduler, when every node waits: meets any-source receives, or fails the run.
  void on_stall();
  // Meets one any-source receive a node. Returns false if there was none to meet.
  bool settle();
  // Throws if some members have issued a collective that others have not. Call it when no node runs.
  void require_all_met();
  // Drops every open call and message of the strategies, as a resume must. Call it when no node runs.
  void forget_strategy_calls();
  // The sends that wait here for `node` to receive them, oldest first.
  std::vector<std::shared_ptr<PostedCall>> unreceived(int node);

 private:
  void post_message(const std::shared_ptr<PostedCall>& call);
  void post_collective(const std::shared_ptr<PostedCall>& call);

  Scheduler& scheduler_;
  int nodes_;
  Remote* remote_ = nullptr;
  std::mutex stall_mutex_;
  std::mutex mutex_;
  // By group key, oldest first. A call joins the oldest meeting that its node is not in.
  std::unordered_map<uint64_t, std::deque<Meeting>> open_meetings_;
  std::vector<Mailbox> mailboxes_;
};

// The error for a run in which no node can go on, from what each is doing.
CommunicationError deadlock(const std::vector<std::string>& phrases);

}  // namespace locogym
