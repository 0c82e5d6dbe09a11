#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "harness/engine/local_node.hpp"
#include "harness/host/message.hpp"

namespace locogym {

// Makes a child's calls on its node's ordinary communicator, which validates and meters them. The child
// numbers its calls; one that is in flight lies in Node::pending(), where checkpoints find it.
class Relay {
 public:
  // It refuses to hold more than `most_bytes` of the child's calls at once.
  Relay(LocalNode& node, int64_t most_bytes) : node_(node), most_bytes_(most_bytes) {}

  // {id, operation, members, dtype, elements, reduce, peer, tag}, with the inputs of a Request.
  void issue(const Message& message);
  // {id}. The answer is {source}, with the result as flat tensors.
  Message wait(const Message& message);
  // {dropped}: the calls that the child will never wait for.
  void forget(const Message& message);

 private:
  struct Held {
    std::weak_ptr<Ticket> ticket;  // lives as long as anyone keeps the call's bytes
    int64_t bytes;
  };

  void hold(const std::shared_ptr<Ticket>& ticket, int64_t bytes);

  LocalNode& node_;
  int64_t most_bytes_;
  std::vector<Held> held_;
  int64_t held_bytes_ = 0;
  size_t next_sweep_ = 0;
};

// The child's side of Relay::issue.
Message message_for(const Request& request, int64_t id);

}  // namespace locogym
