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
  // It refuses to hold more than `most_bytes` of the child's calls at once.
  Relay(LocalNode& node, Endpoint& endpoint, int64_t most_bytes);

  // {id, operation, members, context, dtype, elements, reduce, peer, tag}, with the inputs of a Request.
  void issue(const Message& message);
  // {id}. The answer is {source}, with the result as flat tensors.
  Message wait(const Message& message);
  // {dropped}: the calls that the child will never wait for.
  void forget(const Message& message);

 private:
  class Ledger;

  LocalNode& node_;
  int64_t most_bytes_;
  std::shared_ptr<Ledger> ledger_;
};

// The child's side of Relay::issue.
Message message_for(const Request& request, int64_t id);

}  // namespace locogym
