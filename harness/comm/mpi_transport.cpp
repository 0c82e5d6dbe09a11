#include "harness/comm/mpi_transport.hpp"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/comm/archive.hpp"

namespace locogym {
namespace {

// How a piece lies in a payload. Pieces start on multiples of 16 bytes, so any dtype can view them.
struct PieceShape {
  at::ScalarType dtype = at::kByte;
  int64_t elements = -1;  // -1 for an undefined piece

  [[nodiscard]] size_t padded_size() const {
    return (std::max<int64_t>(elements, 0) * at::elementSize(dtype) + 15) / 16 * 16;
  }
};

template <class Archive>
void fields(Archive& archive, PieceShape& value) {
  archive(value.dtype, value.elements);
}

// Tensors over the packet's payload, which they keep alive.
std::vector<at::Tensor> views_of(const Packet& packet, const std::vector<PieceShape>& shapes) {
  std::vector<at::Tensor> views;
  size_t offset = 0;
  for (const PieceShape& shape : shapes) {
    views.push_back(shape.elements < 0 ? at::Tensor()
                                       : at::from_blob(
                                             packet.payload.get() + offset, {shape.elements},
                                             [keep = packet.payload](void*) {}, shape.dtype));
    offset += shape.padded_size();
  }
  return views;
}

}  // namespace

MpiTransport::MpiTransport(Cluster& cluster, Exchange& exchange)
    : cluster_(cluster),
      exchange_(exchange),
      placement_{exchange.nodes(), cluster.size()},
      detector_(cluster.size()) {
  exchange_.connect(this);
  thread_ = std::thread([this] { progress(); });
}

void MpiTransport::close() {
  {
    const std::scoped_lock lock(queue_mutex_);
    closing_ = true;
  }
  queued_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void MpiTransport::enqueue(Job job) {
  const std::scoped_lock lock(queue_mutex_);
  queue_.push_back(std::move(job));
  queued_.notify_one();
}

// MPI offers no way to sleep until a message comes, so this polls, less often the longer nothing happens.
void MpiTransport::progress() {
  using std::chrono::microseconds;
  at::init_num_threads();
  for (microseconds pause{0};;) {
    bool busy = false;
    try {
      const std::scoped_lock lock(mutex_);
      pause = work_once() ? microseconds(0) : pause + pause / 4 + microseconds(5);
      busy = cluster_.is_busy();
    } catch (const RunStopped&) {  // NOLINT(bugprone-empty-catch): the cause is already kept
    } catch (...) {
      exchange_.scheduler().stop(std::current_exception());
    }
    pause = std::min(pause, microseconds(busy ? 50 : 500));
    std::unique_lock lock(queue_mutex_);
    if (closing_ && queue_.empty()) return;
    if (pause.count() > 0) queued_.wait_for(lock, pause, [&] { return closing_ || !queue_.empty(); });
  }
}

bool MpiTransport::work_once() {
  std::unique_lock lock(queue_mutex_);
  std::deque<Job> jobs = std::exchange(queue_, {});
  lock.unlock();
  for (Job& job : jobs) std::visit([&](auto& content) { start(std::move(content)); }, job);
  const std::optional<Packet> packet = cluster_.poll();
  if (packet) receive(*packet);
  watch_over_ranks();
  return packet || !jobs.empty();
}

void MpiTransport::start(Meeting meeting) {
  const uint64_t key = meeting.group->key;
  const SpanningMeeting& begun = in_round_one_[key].emplace_back(
      std::move(meeting), meetings_begun_++, placement_, cluster_.rank(),
      [this](int64_t count, const auto& task) { exchange_.scheduler().parallel_for(count, task); });
  for (const int peer : begun.peers()) {
    const Contribution contribution = begun.contribution_for(peer);
    send_data(peer, Kind::contribution, Packer()(key, contribution.meeting, contribution.signatures).take(),
              contribution.pieces);
  }
  advance(key);
}

void MpiTransport::start(const std::shared_ptr<PostedCall>& send) {
  const Request& request = send->request;
  send_data(
      placement_.process_of(request.group->members[request.signature.peer]), Kind::message,
      Packer()(request.group->context, request.signature, request.group->members, request.rank, send->number)
          .take(),
      request.inputs);
}

// Ends round one of the group's oldest meetings, for as long as they have all their contributions.
void MpiTransport::advance(uint64_t key) {
  for (auto waiting = in_round_one_.find(key); waiting != in_round_one_.end();
       waiting = in_round_one_.find(key)) {
    const auto has_contributed = [&](int peer) { return contributions_.contains({key, peer}); };
    if (!std::ranges::all_of(waiting->second.front().peers(), has_contributed)) return;
    SpanningMeeting meeting = std::move(waiting->second.front());
    waiting->second.pop_front();
    if (waiting->second.empty()) in_round_one_.erase(waiting);

    std::map<int, Contribution> taken;
    std::map<int, int64_t> their_numbers;
    for (const int peer : meeting.peers()) {
      std::deque<Contribution>& queue = contributions_[{key, peer}];
      their_numbers[peer] = (taken[peer] = std::move(queue.front())).meeting;
      queue.pop_front();
      if (queue.empty()) contributions_.erase({key, peer});
    }
    const at::Tensor part = meeting.combine(std::move(taken));
    if (!part.defined()) {
      release(meeting);
      continue;
    }
    for (const int peer : meeting.peers())
      send_data(peer, Kind::finished_part, Packer()(their_numbers.at(peer)).take(), {part});
    const int64_t number = meeting.number();
    in_round_two_.emplace(number, std::move(meeting));
    accept_part(number, cluster_.rank(), part);
    while (auto early = early_parts_.extract(number))
      accept_part(number, early.mapped().first, early.mapped().second);
  }
}

void MpiTransport::accept_part(int64_t meeting, int process, at::Tensor part) {
  const auto found = in_round_two_.find(meeting);
  if (found == in_round_two_.end()) {
    early_parts_.emplace(meeting, std::pair{process, std::move(part)});
  } else if (found->second.accept_part(process, std::move(part))) {
    release(found->second);
    in_round_two_.erase(found);
  }
}

void MpiTransport::release(const SpanningMeeting& meeting) {
  for (const auto& call : meeting.meeting().calls) {
    if (call) exchange_.release(*call);
  }
}

void MpiTransport::send_data(int peer, Kind kind, const std::string& details,
                             const std::vector<at::Tensor>& pieces) {
  std::vector<PieceShape> shapes;
  Packet packet{peer, ""};
  for (const at::Tensor& piece : pieces) {
    shapes.push_back(piece.defined() ? PieceShape{piece.scalar_type(), piece.numel()} : PieceShape{});
    packet.payload_size += shapes.back().padded_size();
  }
  packet.header = Packer()(kind, details, epoch_, shapes).take();
  packet.payload = std::make_unique<std::byte[]>(packet.payload_size);
  const std::vector<at::Tensor> views = views_of(packet, shapes);
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].defined()) views[i].copy_(pieces[i]);
  }
  cluster_.send(std::move(packet));
  ++sent_;
}

void MpiTransport::tell_others(Kind kind, const std::string& details) {
  for (int rank = 0; rank < cluster_.size(); ++rank) {
    if (rank != cluster_.rank()) cluster_.send({rank, Packer()(kind, details).take()}, /*urgent=*/true);
  }
}

void MpiTransport::receive(const Packet& packet) {
  Unpacker header(packet.header);
  const auto kind = header.next<Kind>();
  const auto details = header.next<std::string_view>();
  Unpacker reader(details);
  if (kind == Kind::ask_status) {
    last_asked_ = StallDetector::Clock::now();
    cluster_.send({0, Packer()(Kind::status, Packer()(own_status()).take()).take()}, /*urgent=*/true);
  } else if (kind == Kind::status) {
    consider(packet.peer, reader.next<RankStatus>());
  } else if (kind == Kind::settle) {
    settle_up_to(reader.next<int64_t>());
  } else if (kind == Kind::failure) {
    const auto message = reader.next<std::string>();
    throw RemoteFailure(message, reader.next<int>());
  } else {
    // Data sent after a settlement must not be seen by it, even if it outruns rank 0's order to settle.
    settle_up_to(header.next<int64_t>());
    ++received_;
    receive_data(kind, packet.peer, details, views_of(packet, header.next<std::vector<PieceShape>>()));
  }
}

void MpiTransport::receive_data(Kind kind, int peer, std::string_view details,
                                std::vector<at::Tensor> pieces) {
  Unpacker reader(details);
  if (kind == Kind::contribution) {
    const auto key = reader.next<uint64_t>();
    contributions_[{key, peer}].push_back(
        {reader.next<int64_t>(), reader.next<std::vector<Signature>>(), std::move(pieces)});
    advance(key);
  } else if (kind == Kind::finished_part) {
    accept_part(reader.next<int64_t>(), peer, std::move(pieces.front()));
  } else {
    const auto send = std::make_shared<PostedCall>();
    const auto context = reader.next<int64_t>();
    send->request = {reader.next<Signature>(),
                     Group::of(reader.next<std::vector<int>>(), /*harness=*/false, context),
                     reader.next<int>(), std::move(pieces)};
    reader(send->number);
    exchange_.post(send);
  }
}

void MpiTransport::watch_over_ranks() {
  if (cluster_.rank() != 0) {
    if (StallDetector::Clock::now() - last_asked_ < kSilenceLimit) return;
    throw CommunicationError(fmt::format("rank 0 has been silent for {} s", kSilenceLimit.count()));
  }
  if (const std::vector<int> silent = detector_.silent_for(kSilenceLimit); !silent.empty()) {
    throw CommunicationError(
        fmt::format("rank {} has been silent for {} s", fmt::join(silent, ", "), kSilenceLimit.count()));
  }
  if (!detector_.begin_round_if_due(roll_call_ || exchange_.scheduler().is_stalled())) return;
  tell_others(Kind::ask_status, "");
  consider(0, own_status());
}

RankStatus MpiTransport::own_status() {
  // In this order: a node that queued work after the second question was running at the first.
  RankStatus status{exchange_.scheduler().is_stalled(), sent_, received_, settled_};
  const std::scoped_lock lock(queue_mutex_);
  status.stalled = status.stalled && queue_.empty();
  if (status.stalled) status.nodes = exchange_.scheduler().describe_nodes();
  return status;
}

// At a standstill the any-source receives are met. If there were none, the run is stuck.
void MpiTransport::consider(int rank, RankStatus status) {
  const std::optional<Standstill> standstill = detector_.accept(rank, std::move(status));
  if (!standstill) return;
  if (std::exchange(settled_before_, standstill->progress) == standstill->progress)
    throw deadlock(standstill->nodes);
  detector_.forget();
  tell_others(Kind::settle, Packer()(epoch_ + 1).take());
  settle_up_to(epoch_ + 1);
}

void MpiTransport::settle_up_to(int64_t epoch) {
  if (epoch <= epoch_) return;
  epoch_ = epoch;
  settled_ += exchange_.settle() ? 1 : 0;
}

std::optional<Meeting> MpiTransport::unmet() {
  const std::scoped_lock lock(mutex_);
  return in_round_one_.empty() ? std::nullopt
                               : std::optional(in_round_one_.begin()->second.front().meeting());
}

void MpiTransport::forget_strategy_calls() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(in_round_one_, [](const auto& entry) { return !Group::is_harness_key(entry.first); });
  std::erase_if(contributions_, [](const auto& entry) { return !Group::is_harness_key(entry.first.first); });
}

void MpiTransport::announce_failure(const std::string& message, int kind) {
  const std::scoped_lock lock(mutex_);
  tell_others(Kind::failure, Packer()(message, kind).take());
}

std::vector<int> MpiTransport::silent_ranks(std::chrono::milliseconds patience) {
  roll_call_ = true;
  const std::scoped_lock lock(mutex_);
  return detector_.silent_for(patience);
}

}  // namespace locogym
