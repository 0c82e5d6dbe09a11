#include "harness/comm/mailbox.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace locogym {

bool same_line(const Request& a, const Request& b) {
  return a.group->key == b.group->key && a.signature.tag == b.signature.tag;
}

void deliver_message(const PostedCall& send, PostedCall& receive, int nodes) {
  const Signature& sent = send.request.signature;
  const Signature& wanted = receive.request.signature;
  if (sent.dtype != wanted.dtype || sent.elements != wanted.elements) {
    throw CommunicationError(fmt::format(
        "mismatched message (node {}: {}; node {}: waiting for {}). Both sides need the same size and dtype.",
        send.node(), describe(sent, *send.request.group, nodes), receive.node(),
        describe(wanted, *receive.request.group, nodes)));
  }
  receive.reply = {send.request.inputs, send.request.rank};
  receive.source_number = send.number;
}

void Mailbox::add(std::shared_ptr<PostedCall> send_or_receive) {
  auto& list = send_or_receive->request.signature.operation == Operation::send ? sends_ : receives_;
  list.push_back(std::move(send_or_receive));
}

Mailbox::Calls Mailbox::match(bool settled, int nodes) {
  Calls met;
  std::vector<const Request*> undecided;  // any-source receives, which later ones must not overtake
  for (auto receive = receives_.begin(); receive != receives_.end();) {
    const Request& wanted = (*receive)->request;
    const bool any_source = wanted.signature.peer == kAnySource;
    const bool must_wait =
        any_source ? !settled : std::ranges::any_of(undecided, [&](const Request* earlier) {
          return same_line(*earlier, wanted);
        });
    auto chosen = sends_.end();
    for (auto send = sends_.begin(); send != sends_.end() && !must_wait; ++send) {
      const Request& sent = (*send)->request;
      if (!same_line(sent, wanted) || (!any_source && sent.rank != wanted.signature.peer)) continue;
      if (chosen == sends_.end() || sent.rank < (*chosen)->request.rank) chosen = send;
      if (!any_source) break;
    }
    if (chosen == sends_.end()) {
      if (any_source) undecided.push_back(&wanted);
      ++receive;
      continue;
    }
    deliver_message(**chosen, **receive, nodes);
    if (any_source) settled = false;
    met.push_back(*receive);
    sends_.erase(chosen);
    receive = receives_.erase(receive);
  }
  return met;
}

}  // namespace locogym
