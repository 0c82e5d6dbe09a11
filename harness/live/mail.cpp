#include "harness/live/mail.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "harness/comm/mailbox.hpp"

namespace locogym {

Mail::Address Mail::address_of(const PostedCall& send_or_receive) {
  const Request& request = send_or_receive.request;
  const LineName line{request.group->key, request.signature.tag};
  return request.signature.operation == Operation::send
             ? Address{request.group->node_at(request.signature.peer), line, request.rank}
             : Address{send_or_receive.owner, line, request.signature.peer};
}

Mail::Slot& Mail::open_slot(const Address& address, const Group& group) {
  Slot& slot = slot_at(address);
  if (address.peer == kAnySource) return slot;
  slot.sender = group.node_at(address.peer);
  by_sender_[slot.sender].insert(address);
  return slot;
}

void Mail::tidy(const Address& address) {
  Line& line = boxes_[address.receiver][address.line];
  Slot& slot = line.slots[address.peer];
  line.firsts.erase({slot.listed_arrival, address.peer});
  slot.listed_arrival = slot.letters.empty() ? kNever : slot.letters.front().arrival;
  if (slot.listed_arrival < kNever) line.firsts.emplace(slot.listed_arrival, address.peer);
  if (!slot.receives.empty()) {
    line.awaited.insert(address.peer);
    return;
  }
  line.awaited.erase(address.peer);
  if (!slot.letters.empty()) return;
  if (slot.sender != kAnySource) by_sender_[slot.sender].erase(address);
  line.slots.erase(address.peer);
  if (line.slots.empty()) boxes_[address.receiver].erase(address.line);
}

std::vector<Mail::Address> Mail::addresses_of(int receiver) const {
  std::vector<Address> all;
  for (const auto& [name, line] : boxes_[receiver]) {
    for (const auto& [peer, slot] : line.slots) all.push_back({receiver, name, peer});
  }
  return all;
}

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
  const Address address = address_of(*send_or_receive);
  open_slot(address, *request.group).receives.push_back({send_or_receive, receives_++});
  tidy(address);
  changed_.insert(address);
}

void Mail::send(const std::shared_ptr<PostedCall>& call, int to) {
  if (!roster_[to].is_counted) return;
  const Address address = address_of(*call);
  Letter& letter = open_slot(address, *call->request.group).letters.emplace_back(Letter{call});
  const auto on_departure = [this, &letter, address](double arrival) {
    letter.transfer.reset();
    letter.arrival = arrival;
    tidy(address);
    agenda_.add(arrival, [this, address] { changed_.insert(address); });
  };
  if (to == call->owner) return on_departure(agenda_.now());
  letter.transfer = wires_.carry_message(call->owner, to, call_of(call->request).bytes, on_departure);
}

void Mail::withdraw(const std::shared_ptr<PostedCall>& receive) {
  remove(receive);
  receive->completed.fired = true;
  changed_.insert(address_of(*receive));
}

bool Mail::match() {
  const std::set<Address> changed = std::exchange(changed_, {});
  for (const Address& address : changed) match(address);
  return !changed.empty();
}

int Mail::first_sender(const Line& line, const Claims& claims) {
  Firsts unclaimed;
  for (auto slot = line.slots.begin(); !claims.empty() && slot != line.slots.end(); ++slot) {
    const int64_t claimed = claims.contains(slot->first) ? claims.at(slot->first) : 0;
    if (claimed < std::ssize(slot->second.letters))
      unclaimed.emplace(std::next(slot->second.letters.begin(), claimed)->arrival, slot->first);
  }
  const Firsts& firsts = claims.empty() ? line.firsts : unclaimed;
  if (firsts.empty()) return kAnySource;
  int lowest = INT_MAX;
  for (auto first = firsts.begin();
       first != firsts.end() && Agenda::are_one_instant(first->first, firsts.begin()->first);
       first = firsts.upper_bound({first->first, INT_MAX})) {
    lowest = std::min(lowest, first->second);
  }
  return lowest;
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

std::vector<Mail::Receive> Mail::receives_to_match(const Line& line, int changed_peer) {
  // Without a receive from any source, senders have nothing to do with one another.
  const bool concerns_all = changed_peer == kAnySource || line.awaited.contains(kAnySource);
  std::vector<Receive> receives;
  const auto add = [&](int peer) {
    std::ranges::copy(line.slots.at(peer).receives, std::back_inserter(receives));
  };
  if (concerns_all) {
    std::ranges::for_each(line.awaited, add);
  } else if (line.awaited.contains(changed_peer)) {
    add(changed_peer);
  }
  std::ranges::sort(receives, {}, &Receive::order);
  return receives;
}

void Mail::match(const Address& changed) {
  const auto found = boxes_[changed.receiver].find(changed.line);
  if (found == boxes_[changed.receiver].end()) return;
  Line& line = found->second;
  const std::vector<Receive> receives = receives_to_match(line, changed.peer);

  Claims claims;
  bool is_held = false;  // behind a receive from any source, which it must not overtake
  Carrier::Calls met;
  for (const auto& [receive, order] : receives) {
    const int wanted = receive->request.signature.peer;
    const int sender = wanted == kAnySource ? first_sender(line, claims) : wanted;
    std::list<Letter>& letters = line.slots.at(sender).letters;
    const int64_t claimed = claims.contains(sender) ? claims.at(sender) : 0;
    const auto letter = std::next(letters.begin(), claimed);
    if (letter != letters.end() && agenda_.is_due(letter->arrival) && !is_held) {
      deliver_message(*letter->send, *receive, nodes_);
      receive->arrival = letter->arrival;
      letters.erase(letter);
      tidy({changed.receiver, changed.line, sender});  // the receive keeps its own slot, and so the line
      met.push_back(receive);
    } else if (wanted == kAnySource) {
      is_held = true;
    } else if (letter != letters.end()) {
      ++claims[sender];
    } else if (std::optional<Reply> loss = loss_of(*receive)) {
      receive->reply = std::move(*loss);
      receive->arrival = agenda_.now();
      met.push_back(receive);
    }
  }
  for (const auto& receive : met) {
    remove(receive);
    on_complete_(receive);
  }
}

void Mail::remove(const std::shared_ptr<PostedCall>& receive) {
  const Address address = address_of(*receive);
  slot_at(address).receives.remove_if([&](const Receive& each) { return each.call == receive; });
  tidy(address);
}

void Mail::silence(int node) {
  for (const Address& address : addresses_of(node)) {
    slot_at(address).receives.clear();
    tidy(address);
  }
  std::set<std::pair<int, Wires::Id>> broken;  // by receiver
  for (const Address& address : std::set(by_sender_[node])) {
    slot_at(address).letters.remove_if([&](const Letter& letter) {
      if (letter.transfer) broken.emplace(address.receiver, *letter.transfer);
      return letter.transfer.has_value();
    });
    tidy(address);
    changed_.insert(address);
  }
  for (const auto& [receiver, transfer] : broken) wires_.abort(transfer);
}

void Mail::forget(int node) {
  std::set<Wires::Id> lost;
  for (const Address& address : addresses_of(node)) {
    for (const Letter& letter : std::exchange(slot_at(address).letters, {})) {
      if (letter.transfer) lost.insert(*letter.transfer);
    }
    tidy(address);
  }
  for (const Wires::Id transfer : lost) wires_.abort(transfer);
  note_finish(node);
}

std::vector<Dependence> Mail::dependences() const {
  std::vector<Dependence> all;
  for (const auto& box : boxes_) {
    for (const auto& [name, line] : box) {
      for (const auto& [peer, slot] : line.slots) {
        if (peer == kAnySource || !slot.letters.empty()) continue;
        for (const Receive& receive : slot.receives) all.push_back({{receive.call}, {slot.sender}});
      }
    }
  }
  return all;
}

void Mail::note_finish(int node) { changed_.insert(by_sender_[node].begin(), by_sender_[node].end()); }

}  // namespace locogym
