#pragma once

#include <functional>
#include <unordered_map>

#include "harness/live/agenda.hpp"
#include "harness/network/link_model.hpp"
#include "results/store/records.hpp"

namespace locogym {

// The link model on the agenda's time, and the meter of a live run: bytes count when their transfer starts.
class Wires {
 public:
  using Id = int64_t;
  // Called when the last byte has left, with the time at which it is there.
  using OnDeparture = std::function<void(double arrival)>;

  struct Charge {
    int node = 0;
    Operation operation = Operation::send;
    int64_t bytes = 0;
  };

  Wires(const Network& network, int nodes, const Agenda& agenda);

  [[nodiscard]] const Network& network() const { return network_; }  // with its servers
  [[nodiscard]] const results::TrafficByOperation& traffic(int rank) const { return traffic_[rank]; }
  [[nodiscard]] bool are_idle() const { return in_flight_.empty(); }

  void count_call(int rank, Operation operation) { ++traffic_[rank][static_cast<size_t>(operation)].calls; }
  Id carry(Transfer transfer, std::vector<Charge> charges, OnDeparture on_departure);
  Id carry_message(int from, int to, int64_t bytes, OnDeparture on_departure);
  // Of a transfer that has not departed. What it had yet to send is not charged.
  void abort(Id id);
  void limit(int node, double bytes_per_second);

  [[nodiscard]] double next_change() { return links_.next_change(); }
  // Starts and ends the transfers that are due.
  void settle();

  // As merge_seconds of network_clock.hpp, among `nodes` at `time`.
  [[nodiscard]] double merge_seconds(double time, const std::vector<int>& nodes, int64_t merge_bytes) const;

 private:
  struct Carried {
    std::vector<Charge> charges;
    OnDeparture on_departure;
  };

  int64_t& bytes_of(const Charge& charge) {
    return traffic_[charge.node][static_cast<size_t>(charge.operation)].bytes;
  }

  Network network_;
  const Agenda& agenda_;
  LinkModel links_;
  std::vector<results::TrafficByOperation> traffic_;
  std::vector<double> limits_;  // by node
  std::unordered_map<Id, Carried> in_flight_;
  Id next_id_ = 0;
};

}  // namespace locogym
