#pragma once

#include <list>
#include <memory>
#include <vector>

#include "harness/comm/meeting.hpp"

namespace locogym {

// Whether a send and a receive have one group and tag.
bool same_line(const Request& a, const Request& b);
// Fills in the receive's reply. Throws CommunicationError if their sizes or dtypes differ.
void deliver_message(const PostedCall& send, PostedCall& receive, int nodes);

// The sends addressed to one node, and its receives. What meets what never depends on arrival order.
class Mailbox {
 public:
  using Calls = std::vector<std::shared_ptr<PostedCall>>;

  void add(std::shared_ptr<PostedCall> send_or_receive);
  // Completes, and returns, the receives that can be met. Those from any source are met only with
  // `settled`, which says that no more sends can come first; and then only one.
  Calls match(bool settled, int nodes);

  [[nodiscard]] const std::list<std::shared_ptr<PostedCall>>& unreceived() const { return sends_; }

 private:
  std::list<std::shared_ptr<PostedCall>> sends_;
  std::list<std::shared_ptr<PostedCall>> receives_;
};

}  // namespace locogym
