#include "harness/live/mail.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/comm/mailbox.hpp"

namespace locogym {

void Mail::post(const std::shared_ptr<PostedCall>& send_or_receive) {
  const Request& request = send_or_receive->request;
  const int peer =
      request.signature.peer == kAnySource ? kAnySource : request.group->node_at(request.signature.peer);
  if (peer != kAnySource && roster_[peer].standing == Participant::Standing::unused) {
    throw CommunicationError(fmt::format(
        "node {} made a {}, which the strategy does not have; derive it from Server, and for the servers of "
        "regions set serves_regions",
        send_or_receive->owner, describe(request.signature, *request.group, nodes_)));
  }
  if (request.signature.operation == Operation::send) return send(send_or_receive, peer);
  boxes_[send_or_receive->owner].receives.push_back(send_or_receive);
  changed_.insert(send_or_receive->owner);
}

void Mail::send(const std::shared_ptr<PostedCall>& call, int to) {
  if (!roster_[to].is_counted) return;
  Letter& letter = boxes_[to].letters.emplace_back(Letter{call});
  const auto on_departure = [this, &letter, to](double arrival) {
    letter.transfer.reset();
    letter.arrival = arrival;
    agenda_.add(arrival, [this, to] { changed_.insert(to); });
  };
  if (to == call->owner) return on_departure(agenda_.now());
  letter.transfer = wires_.carry_message(call->owner, to, call_of(call->request).bytes, on_departure);
}

void Mail::withdraw(const std::shared_ptr<PostedCall>& receive) {
  boxes_[receive->owner].receives.remove(receive);
  receive->completed.fired = true;
  changed_.insert(receive->owner);
}

bool Mail::match() {
  const std::set<int> changed = std::exchange(changed_, {});
  for (const int receiver : changed) match(boxes_[receiver]);
  return !changed.empty();
}

Mail::Letters::iterator Mail::choice_of(const Request& wanted, Letters& letters,
                                        const std::set<const Letter*>& claimed) {
  const auto is_sooner = [](const Letter& a, const Letter& b) {
    if (!Agenda::are_one_instant(a.arrival, b.arrival)) return a.arrival < b.arrival;
    return a.send->request.rank < b.send->request.rank;
  };
  auto chosen = letters.end();
  std::set<int> senders;  // of earlier letters, which theirs must not overtake
  for (auto letter = letters.begin(); letter != letters.end(); ++letter) {
    const Request& sent = letter->send->request;
    if (!same_line(sent, wanted) || claimed.contains(&*letter)) continue;
    if (sent.rank == wanted.signature.peer) return letter;
    if (wanted.signature.peer != kAnySource || !senders.insert(sent.rank).second) continue;
    if (chosen == letters.end() || is_sooner(*letter, *chosen)) chosen = letter;
  }
  return chosen;
}

std::optional<Reply> Mail::loss_of(const PostedCall& receive) const {
  const Request& wanted = receive.request;
  if (wanted.signature.peer == kAnySource) return std::nullopt;
  const Participant& sender = roster_[wanted.group->node_at(wanted.signature.peer)];
  if (!sender.is_counted) return lost_reply(wanted, nodes_, {sender.rank});
  if (roster_[receive.owner].is_server && sender.standing == Participant::Standing::finished)
    return lost_reply(wanted, nodes_, {sender.rank}, "done with its steps");
  return std::nullopt;
}

void Mail::match(Box& box) {
  std::set<const Letter*> claimed;        // by earlier receives, and still on their way
  std::vector<const Request*> undecided;  // any-source receives, which later ones must not overtake
  Carrier::Calls met;
  for (const auto& receive : box.receives) {
    const Request& wanted = receive->request;
    const auto letter = choice_of(wanted, box.letters, claimed);
    const bool is_held =
        std::ranges::any_of(undecided, [&](const Request* earlier) { return same_line(*earlier, wanted); });
    if (letter != box.letters.end() && agenda_.is_due(letter->arrival) && !is_held) {
      deliver_message(*letter->send, *receive, nodes_);
      receive->arrival = letter->arrival;
      box.letters.erase(letter);
      met.push_back(receive);
    } else if (wanted.signature.peer == kAnySource) {
      undecided.push_back(&wanted);
    } else if (letter != box.letters.end()) {
      claimed.insert(&*letter);
    } else if (std::optional<Reply> loss = loss_of(*receive)) {
      receive->reply = std::move(*loss);
      receive->arrival = agenda_.now();
      met.push_back(receive);
    }
  }
  for (const auto& receive : met) {
    box.receives.remove(receive);
    on_complete_(receive);
  }
}

void Mail::silence(int node) {
  boxes_[node].receives.clear();
  for (int receiver = 0; receiver < std::ssize(boxes_); ++receiver) {
    const auto broken = boxes_[receiver].letters.remove_if([&](const Letter& letter) {
      if (letter.send->owner != node || !letter.transfer) return false;
      wires_.abort(*letter.transfer);
      return true;
    });
    if (broken > 0) changed_.insert(receiver);
  }
}

void Mail::forget(int node) {
  for (const Letter& letter : std::exchange(boxes_[node].letters, {})) {
    if (letter.transfer) wires_.abort(*letter.transfer);
  }
  for (int receiver = 0; receiver < std::ssize(boxes_); ++receiver) {
    if (!boxes_[receiver].receives.empty()) changed_.insert(receiver);
  }
}

std::vector<Dependence> Mail::dependences() const {
  std::vector<Dependence> all;
  for (const Box& box : boxes_) {
    for (const auto& receive : box.receives) {
      const Request& wanted = receive->request;
      const auto is_for_it = [&](const Letter& letter) {
        return letter.send->request.rank == wanted.signature.peer && same_line(letter.send->request, wanted);
      };
      if (wanted.signature.peer != kAnySource && std::ranges::none_of(box.letters, is_for_it))
        all.push_back({{receive}, {wanted.group->node_at(wanted.signature.peer)}});
    }
  }
  return all;
}

void Mail::note_finish() {
  for (int server = nodes_; server < std::ssize(boxes_); ++server) changed_.insert(server);
}

}  // namespace locogym
