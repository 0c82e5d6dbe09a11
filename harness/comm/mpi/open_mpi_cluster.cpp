// The module that Cluster::join loads.

#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <list>
#include <numeric>
#include <set>
#include <thread>
#include <utility>

#include "harness/comm/cluster.hpp"
#include "locogym/error.hpp"

namespace locogym {
namespace {

constexpr int kHeaderTag = 1;
constexpr int kPayloadTag = 2;

// A payload goes as several messages. Over TCP, Open MPI sends up to 64 KiB at once, but for more it first
// asks the receiver, whose answer queues behind its own data on a slow link. Past the first 16 MiB that wait
// no longer matters, and the limit is that MPI counts in int.
size_t message_size_at(size_t offset) {
  return offset < (size_t{16} << 20U) ? size_t{60} << 10U : size_t{1} << 30U;
}

// Ends every header.
struct Trailer {
  uint64_t payload_size;
  uint64_t urgent;
};

struct Transfer {
  Packet packet;
  std::vector<MPI_Request> requests{};

  bool is_complete() {
    int complete = 0;
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &complete, MPI_STATUSES_IGNORE);
    return complete != 0;
  }

  // `start` is MPI_Isend or MPI_Irecv.
  template <class Start>
  void start_payload(Start start) {
    for (size_t at = 0; at < packet.payload_size; at += message_size_at(at)) {
      start(packet.payload.get() + at,
            static_cast<int>(std::min(message_size_at(at), packet.payload_size - at)), MPI_BYTE, packet.peer,
            kPayloadTag, MPI_COMM_WORLD, &requests.emplace_back());
    }
  }
};

// MPI's own blocking calls spin, which starves the other ranks where there are more than cores.
void wait_politely(MPI_Request& request) {
  for (int complete = 0; MPI_Test(&request, &complete, MPI_STATUS_IGNORE), complete == 0;) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

class OpenMpiCluster final : public Cluster {
 public:
  explicit OpenMpiCluster(int announced_size);

  [[nodiscard]] std::string library_version() const override;
  std::vector<std::string> all_gather(const std::string& text) override;
  void send(Packet packet, bool urgent) override;
  std::optional<Packet> poll() override;
  [[nodiscard]] bool is_busy() const override { return !outgoing_.empty() || !incoming_.empty(); }
  void finish() override;
  void abort(int status) override;

 private:
  std::list<Transfer> outgoing_;
  std::list<Transfer> incoming_;  // in the order of their headers
};

OpenMpiCluster::OpenMpiCluster(int announced_size) {
  // Callers sleep between polls. If MPI yielded too, each poll on a busy machine would cost a time slice.
  setenv("OMPI_MCA_mpi_yield_when_idle", "0", /*overwrite=*/1);
  int threading = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  if (size_ != announced_size || threading < MPI_THREAD_SERIALIZED) {
    MPI_Finalize();
    throw UsageError(
        fmt::format("the launcher started {} ranks, but MPI joined {} at thread level {}. Use the mpirun of "
                    "the Open MPI that locogym was built with, or `srun --mpi=pmix`. {}",
                    announced_size, size_, threading, kToRunAlone));
  }
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  const std::string machine(name.data(), length);
  neighbours_ = static_cast<int>(std::ranges::count(all_gather(machine), machine));
}

std::string OpenMpiCluster::library_version() const {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
  return version.substr(0, version.find(','));
}

std::vector<std::string> OpenMpiCluster::all_gather(const std::string& text) {
  const auto own_length = static_cast<int>(text.size());
  std::vector<int> lengths(size_);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgather(&own_length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD, &request);
  wait_politely(request);
  std::vector<int> starts(size_);
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string joined(starts.back() + lengths.back(), '\0');
  MPI_Iallgatherv(text.data(), own_length, MPI_BYTE, joined.data(), lengths.data(), starts.data(), MPI_BYTE,
                  MPI_COMM_WORLD, &request);
  wait_politely(request);
  std::vector<std::string> texts;
  texts.reserve(size_);
  for (int rank = 0; rank < size_; ++rank) texts.push_back(joined.substr(starts[rank], lengths[rank]));
  return texts;
}

void OpenMpiCluster::send(Packet packet, bool urgent) {
  const Trailer trailer{packet.payload_size, urgent ? 1U : 0U};
  packet.header.append(reinterpret_cast<const char*>(&trailer), sizeof trailer);
  Transfer& transfer = outgoing_.emplace_back(Transfer{std::move(packet)});
  const std::string& header = transfer.packet.header;
  MPI_Isend(header.data(), static_cast<int>(header.size()), MPI_BYTE, transfer.packet.peer, kHeaderTag,
            MPI_COMM_WORLD, &transfer.requests.emplace_back());
  transfer.start_payload(MPI_Isend);
}

std::optional<Packet> OpenMpiCluster::poll() {
  outgoing_.remove_if([](Transfer& transfer) { return transfer.is_complete(); });
  while (true) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, kHeaderTag, MPI_COMM_WORLD, &found, &message, &status);
    if (found == 0) break;
    int length = 0;
    MPI_Get_count(&status, MPI_BYTE, &length);
    Packet packet{status.MPI_SOURCE, std::string(length, '\0')};
    MPI_Mrecv(packet.header.data(), length, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    Trailer trailer{};
    std::memcpy(&trailer, packet.header.data() + length - sizeof trailer, sizeof trailer);
    packet.header.resize(length - sizeof trailer);
    if (trailer.urgent != 0) return packet;
    packet.payload_size = trailer.payload_size;
    packet.payload = std::make_unique_for_overwrite<std::byte[]>(packet.payload_size);
    incoming_.emplace_back(Transfer{std::move(packet)}).start_payload(MPI_Irecv);
  }
  std::set<int> behind;  // ranks whose earlier packet is still arriving
  for (auto transfer = incoming_.begin(); transfer != incoming_.end(); ++transfer) {
    if (behind.contains(transfer->packet.peer) || !transfer->is_complete()) {
      behind.insert(transfer->packet.peer);
      continue;
    }
    Packet packet = std::move(transfer->packet);
    incoming_.erase(transfer);
    return packet;
  }
  return std::nullopt;
}

void OpenMpiCluster::finish() {
  // Polling goes on until every rank's sends are done, since one may need this rank to receive.
  MPI_Request everyone = MPI_REQUEST_NULL;
  for (int started = 0, complete = 0; complete == 0 || is_busy();) {
    if (poll()) continue;
    if (outgoing_.empty() && std::exchange(started, 1) == 0) MPI_Ibarrier(MPI_COMM_WORLD, &everyone);
    if (started != 0) MPI_Test(&everyone, &complete, MPI_STATUS_IGNORE);
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  MPI_Finalize();
}

void OpenMpiCluster::abort(int status) {
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

}  // namespace

extern "C" Cluster* locogym_join_cluster(int announced_size) { return new OpenMpiCluster(announced_size); }

}  // namespace locogym
