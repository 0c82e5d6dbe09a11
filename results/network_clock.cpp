#include "results/network_clock.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <queue>

#include "results/errors.hpp"
#include "results/trace.hpp"

namespace locogym::results {
namespace {

constexpr double kNotYet = -1;

void require_sound_trace(bool holds) {
  if (!holds) throw InputError("the nodes of the run's stored trace disagree; run it again");
}

// A collective that not every member has issued yet.
struct Gathering {
  std::vector<std::pair<int, int64_t>> arrivals;  // node, and its number for the call
  size_t step = 0;                                // the latest in which a member issued it
  int64_t most_sent = 0;
  // all-gather: the sum and the least of the pieces. all-to-all: what each rank receives.
  int64_t all_pieces = 0;
  int64_t least_piece = INT64_MAX;
  std::vector<int64_t> received;

  void add(const Call& call) {
    most_sent = std::max(most_sent, bytes_sent(call));
    const int64_t piece = call.bytes + (call.operation == Operation::all_gather_unequal ? kLengthBytes : 0);
    all_pieces += piece;
    least_piece = std::min(least_piece, piece);
    if (call.operation != Operation::all_to_all) return;
    received.resize(call.group_size);
    for (int rank = 0; rank < call.group_size; ++rank) {
      if (rank != call.rank) received[rank] += call.piece_bytes[rank];
    }
  }

  // The bytes that keep the links busy: the table's bandwidth term, times the bandwidth.
  [[nodiscard]] double busy_bytes(const Call& call) const {
    const double n = call.group_size;
    const auto size = static_cast<double>(call.bytes);
    switch (call.operation) {
      case Operation::all_reduce:
        return 2 * (n - 1) / n * size;
      case Operation::reduce_scatter:
        return (n - 1) / n * size;
      case Operation::all_gather:
      case Operation::all_gather_unequal:
        return static_cast<double>(std::max(most_sent, all_pieces - least_piece));
      case Operation::broadcast:
      case Operation::reduce:
        return size;
      case Operation::gather:
      case Operation::scatter:
        return (n - 1) * size;
      case Operation::all_to_all:
        return static_cast<double>(std::max(most_sent, std::ranges::max(received)));
      default:
        return 0;
    }
  }
};

struct GroupClock {
  Link link;
  std::vector<size_t> issued_by_rank;
  size_t started = 0;
  std::deque<Gathering> open;  // the first is collective number `started`
};

struct NodeClock {
  TraceReader reader;
  double slowdown = 1;
  double now = 0;
  double sending_until = 0;
  double receiving_until = 0;
  size_t step = 0;
  std::vector<double> call_ends{};  // by call number; kNotYet until it starts
  std::optional<Issued> about_to_issue{};
  std::optional<std::pair<int, int64_t>> waiting_for{};  // a node, and its call
  bool is_blocked = false;
};

// A discrete-event simulation. Nodes issue their calls in order of simulated time, so links serve
// first come, first served.
class TraceReplay {
 public:
  TraceReplay(std::span<const std::string> events, const Network& network, double step_flops)
      : network_(network), fixed_step_(network.fixed_step(static_cast<int>(events.size()), step_flops)) {
    for (int node = 0; node < std::ssize(events); ++node) {
      nodes_.push_back({TraceReader(events[node]), network.site(node).slowdown});
      ready_.emplace(0, node);
    }
  }

  Timeline run() {
    while (!ready_.empty()) {
      const int node = ready_.top().second;
      ready_.pop();
      advance(node);
    }
    for (NodeClock& node : nodes_) {
      require_sound_trace(!node.is_blocked);
      close_step(node);
    }
    std::vector<double>& free = timeline_.links_free_by_step;
    free.resize(timeline_.seconds_by_step.size());
    for (size_t step = 1; step < free.size(); ++step) free[step] = std::max(free[step], free[step - 1]);
    timeline_.compute_seconds /= static_cast<double>(nodes_.size());
    return std::move(timeline_);
  }

 private:
  // Runs one node until it must let another go first, or has to wait, or ends.
  void advance(int index) {
    NodeClock& node = nodes_[index];
    while (true) {
      if (node.about_to_issue) {
        if (!ready_.empty() && ready_.top().first < node.now) {
          ready_.emplace(node.now, index);
          return;
        }
        issue(index, *node.about_to_issue);
        node.about_to_issue.reset();
      } else if (node.waiting_for) {
        const auto [owner, call] = *node.waiting_for;
        const std::vector<double>& ends = nodes_[owner].call_ends;
        node.is_blocked = call >= std::ssize(ends) || ends[call] == kNotYet;
        if (node.is_blocked) return;
        node.now = std::max(node.now, ends[call]);
        node.waiting_for.reset();
      }
      if (node.reader.at_end()) return;
      read_event(index);
    }
  }

  void read_event(int index) {
    NodeClock& node = nodes_[index];
    TraceEvent event = node.reader.next();
    if (const auto* computed = std::get_if<Computed>(&event)) {
      const double seconds = 1e-9 * static_cast<double>(computed->nanoseconds);
      (computed->in_model ? timeline_.model_cpu_seconds : timeline_.strategy_cpu_seconds) += seconds;
      if (!fixed_step_) compute(node, seconds);
    } else if (auto* issued = std::get_if<Issued>(&event)) {
      node.about_to_issue = std::move(*issued);
    } else if (const auto* awaited = std::get_if<Awaited>(&event)) {
      require_sound_trace(awaited->call < std::ssize(node.call_ends) && awaited->source < std::ssize(nodes_));
      const bool is_receive = node.call_ends[awaited->call] == kIsReceive;
      node.waiting_for =
          is_receive ? std::pair(awaited->source, awaited->source_call) : std::pair(index, awaited->call);
    } else {
      close_step(node);
      if (fixed_step_) compute(node, *fixed_step_);
    }
  }

  void compute(NodeClock& node, double seconds) {
    node.now += seconds * node.slowdown;
    timeline_.compute_seconds += seconds * node.slowdown;
  }

  void close_step(NodeClock& node) {
    std::vector<double>& ends = timeline_.seconds_by_step;
    if (node.step == ends.size()) ends.push_back(0);
    ends[node.step] = std::max(ends[node.step], node.now);
    ++node.step;
  }

  void issue(int index, const Issued& issued) {
    const Call& call = issued.call;
    const size_t size = issued.members.empty() ? nodes_.size() : issued.members.size();
    require_sound_trace(std::cmp_equal(size, call.group_size) && call.rank < call.group_size &&
                        call.peer < call.group_size &&
                        (call.operation != Operation::all_to_all || call.piece_bytes.size() == size) &&
                        (call.operation != Operation::send || call.peer >= 0));
    NodeClock& node = nodes_[index];
    const int64_t number = std::ssize(node.call_ends);
    node.call_ends.push_back(kNotYet);
    if (call.operation == Operation::recv) {
      node.call_ends.back() = kIsReceive;
    } else if (call.operation == Operation::send) {
      send(index, issued.members.empty() ? call.peer : issued.members[call.peer], call.bytes);
    } else if (size == 1) {
      node.call_ends.back() = node.now;
    } else {
      join(index, number, issued);
    }
  }

  void send(int from, int to, int64_t bytes) {
    require_sound_trace(to >= 0 && to < std::ssize(nodes_));
    NodeClock& source = nodes_[from];
    source.call_ends.back() = source.now;
    if (from == to) return;
    const Link link = network_.path(from, to);
    const double start = std::max({source.now, source.sending_until, nodes_[to].receiving_until});
    const double sent = start + static_cast<double>(bytes) / link.bytes_per_second;
    source.sending_until = nodes_[to].receiving_until = sent;
    occupy_links(source.step, sent);
    source.call_ends.back() = sent + link.latency;
    wake(to, source.now);
  }

  void join(int index, int64_t number, const Issued& issued) {
    const Call& call = issued.call;
    const auto [place, is_new] = groups_.try_emplace(issued.members);
    GroupClock& group = place->second;
    if (is_new) {
      group.link =
          issued.members.empty() ? network_.among_all(call.group_size) : network_.among(issued.members);
      group.issued_by_rank.resize(call.group_size);
    }
    const size_t position = group.issued_by_rank[call.rank]++ - group.started;
    require_sound_trace(position <= group.open.size());
    if (position == group.open.size()) group.open.emplace_back();
    Gathering& gathering = group.open[position];
    gathering.arrivals.emplace_back(index, number);
    gathering.add(call);
    gathering.step = std::max(gathering.step, nodes_[index].step);
    if (std::ssize(gathering.arrivals) < call.group_size) return;

    start(gathering, call, group.link, nodes_[index].now);
    group.open.pop_front();
    ++group.started;
    // Strategies that shuffle their groups every round would otherwise fill the memory.
    if (group.open.empty() && !issued.members.empty()) groups_.erase(place);
  }

  void start(const Gathering& gathering, const Call& call, const Link& link, double last_arrival) {
    double begins = last_arrival;
    for (const auto& [member, number] : gathering.arrivals) {
      begins = std::max({begins, nodes_[member].sending_until, nodes_[member].receiving_until});
    }
    const double sent = begins + gathering.busy_bytes(call) / link.bytes_per_second;
    occupy_links(gathering.step, sent);
    const double ends = sent + (call.operation == Operation::all_reduce ? 2 : 1) * link.latency;
    for (const auto& [member, number] : gathering.arrivals) {
      NodeClock& node = nodes_[member];
      node.sending_until = node.receiving_until = sent;
      node.call_ends[number] = ends;
      wake(member, last_arrival);
    }
  }

  void occupy_links(size_t step, double until) {
    std::vector<double>& free = timeline_.links_free_by_step;
    if (free.size() <= step) free.resize(step + 1);
    free[step] = std::max(free[step], until);
  }

  // A node that waits for some other call only blocks again.
  void wake(int index, double now) {
    if (std::exchange(nodes_[index].is_blocked, false)) ready_.emplace(now, index);
  }

  // In call_ends: a receive ends when the send that it met does.
  static constexpr double kIsReceive = -2;
  using Turn = std::pair<double, int>;

  const Network& network_;
  std::optional<double> fixed_step_;
  std::vector<NodeClock> nodes_;
  std::map<std::vector<int>, GroupClock> groups_;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> ready_;
  Timeline timeline_;
};

}  // namespace

double Timeline::waiting_seconds() const {
  // Without this, rounding would leave a run that never waits with a few femtoseconds.
  return seconds() - compute_seconds > 1e-9 * seconds() ? seconds() - compute_seconds : 0;
}

Timeline replay_trace(std::span<const std::string> events, const Network& network, double step_flops) {
  return TraceReplay(events, network, step_flops).run();
}

Timeline replay_run(const Json& run, std::span<const std::string> events, const Network& network) {
  Timeline timeline = replay_trace(events, network, run["environment"].value("step_flops", 0.0));
  require_sound_trace(std::ssize(timeline.seconds_by_step) == run["steps"].get<int64_t>() + 1);
  return timeline;
}

double merge_seconds(const Timeline& timeline, size_t step, int64_t merge_bytes, int nodes,
                     const Network& network) {
  if (merge_bytes == 0) return 0;
  const Link link = network.among_all(nodes);
  const double wait = std::max(0.0, timeline.links_free_by_step.at(step) - timeline.seconds_by_step.at(step));
  return wait + 2 * link.latency + static_cast<double>(merge_bytes) / nodes / link.bytes_per_second;
}

}  // namespace locogym::results
