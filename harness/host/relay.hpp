#pragma once

#include <memory>

#include "harness/comm/endpoint.hpp"
#include "harness/engine/local_node.hpp"
#include "harness/host/message.hpp"

namespace locogym {

// Makes a child's calls on its node's ordinary communicator, which validates and meters them. The child
// numbers its calls; one that is in flight lies in Node::pending(), where checkpoints find it.
class Relay {
 public:
  // It refuses to hold more than `most_bytes` of the child's calls at once. A call that sends nothing has its
  // result on `device`.
  Relay(LocalNode& node, Endpoint& endpoint, int64_t most_bytes, at::Device device = at::kCPU);

  // {id, operation, members, context, dtype, elements, reduce, peer, tag}, with the inputs of a Request. An
  // error names {where} it was made, if the message says. A message of the kind "score" has the weights
  // instead.
  void issue(const Message& message);
  // {id}. The answer is {source, absent}, with the result as flat tensors or with a {loss}. A message of the
  // kind "ask" is a Question, {about, ids, node, withdraws} and any finite {deadline}, and gets {numbers,
  // now}.
  Message wait(const Message& message);
  // {id} of an all-gather, as Channel::wait_to_fold. The answer is {is_folded, absent}, with the result or
  // the messages. Not for a child, which could pass its result to other nodes unmetered.
  Message wait_to_fold(const Message& message);
  // {dropped}, in any message: the calls that the child will never wait for. Those above see to it.
  void forget(const Message& message);

 private:
  class Ledger;

  void start(const Message& message);
  Message ask(const Message& message);
  [[nodiscard]] Work& call_in_flight(int64_t id) const;
  Work take_call_in_flight(int64_t id);

  LocalNode& node_;
  int64_t most_bytes_;
  at::Device device_;
  std::shared_ptr<Ledger> ledger_;
};

// The child's side of Relay::issue.
Message message_for(const Request& request, int64_t id);
// And of a question, whose tickets have these ids.
Message message_for(const Question& question, const std::vector<int64_t>& ids);

}  // namespace locogym
