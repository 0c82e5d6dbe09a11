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
  // How to start a process that takes itself for no rank, as the end of a message.
  static constexpr const char* kToRunAlone =
      "To run each task on its own, as in a batch of separate runs, start it as `env -u SLURM_STEP_NUM_TASKS "
      "locogym ...`.";

  // Initialises MPI; null without a launcher. Throws UsageError if MPI does not find the job that the
  // launcher announced.
  static std::unique_ptr<Cluster> join();

  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  virtual ~Cluster() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int ranks_on_this_machine() const { return neighbours_; }
  [[nodiscard]] virtual std::string library_version() const = 0;

  // Blocking, for agreeing on things before and after training. All ranks call it.
  virtual std::vector<std::string> all_gather(const std::string& text) = 0;

  // Never blocks. Packets to one rank arrive in order, except that an urgent one, which must have no
  // payload, may overtake.
  virtual void send(Packet packet, bool urgent) = 0;
  void send(Packet packet) { send(std::move(packet), /*urgent=*/false); }
  // Moves transfers along, and returns a packet that has arrived whole, if there is one.
  virtual std::optional<Packet> poll() = 0;
  // Whether a payload is on its way in or out.
  [[nodiscard]] virtual bool is_busy() const = 0;

  // One of these two ends every rank's part. finish() waits for all the others to call it too, and abort()
  // never returns.
  virtual void finish() = 0;
  virtual void abort(int status) = 0;

 protected:
  Cluster() = default;

  int rank_ = 0;
  int size_ = 1;
  int neighbours_ = 1;
};

// What the MPI module exports. The caller owns the result.
extern "C" Cluster* locogym_join_cluster(int announced_size);

}  // namespace locogym
