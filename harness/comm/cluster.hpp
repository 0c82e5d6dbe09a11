#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace locogym {

// What crosses between two ranks: a short header, and a payload of any length.
struct Packet {
  int peer = 0;  // the destination when sending, the source when received
  std::string header;
  std::shared_ptr<std::byte[]> payload{};
  size_t payload_size = 0;
};

// The ranks of an MPI job, as a way to move bytes. One thread at a time may use it. This header needs
// neither tensors nor mpi.h.
class Cluster {
 public:
  // The size of the job that mpirun or srun started this process in; 1 without either.
  static int launched_size();

  // Initialises MPI. Throws UsageError if it does not find the job that the launcher announced.
  Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int ranks_on_this_machine() const { return neighbours_; }
  [[nodiscard]] static std::string library_version();

  // Blocking, for agreeing on things before and after training. All ranks call it.
  std::vector<std::string> all_gather(const std::string& text);

  // Never blocks. Packets to one rank arrive in order, except that an urgent one, which must have no
  // payload, may overtake.
  void send(Packet packet, bool urgent = false);
  // Moves transfers along, and returns a packet that has arrived whole, if there is one.
  std::optional<Packet> poll();
  // Whether a payload is on its way in or out.
  [[nodiscard]] bool is_busy() const;

  // One of these two ends every rank's part. finish() waits for all the others to call it too.
  void finish();
  [[noreturn]] void abort(int status);

 private:
  struct Transfers;

  int rank_ = 0;
  int size_ = 1;
  int neighbours_ = 1;
  std::unique_ptr<Transfers> transfers_;
};

}  // namespace locogym
