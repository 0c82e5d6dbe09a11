#pragma once

// The container of a checkpoint; docs/clusters.md gives the format. It needs no tensors.

#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/base/atomic_file.hpp"
#include "harness/base/json.hpp"
#include "locogym/hash.hpp"

namespace locogym {

inline constexpr int64_t kCheckpointVersion = 2;

// The file is cut short or altered. An earlier checkpoint may serve.
class DamagedCheckpoint : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Nothing appears at `path` until commit().
class CheckpointWriter {
 public:
  CheckpointWriter(const std::filesystem::path& path, const Json& header);

  void add_node(int node, std::string_view state);
  void commit();

 private:
  void write(std::string_view bytes);
  void write_number(int64_t number);

  AtomicFile file_;
  Sha256 hash_;
};

class CheckpointReader {
 public:
  // Verifies the whole file. Throws DamagedCheckpoint, or UsageError for one from a newer version.
  explicit CheckpointReader(const std::filesystem::path& path);

  [[nodiscard]] const Json& header() const { return header_; }
  std::string node(int node);

 private:
  struct Extent {
    int64_t start;
    int64_t size;
  };

  std::string read(Extent extent);
  int64_t number_at(int64_t position);

  std::ifstream file_;
  Json header_;
  std::map<int64_t, Extent> records_;
};

// The checkpoints of one run: a folder with a file a step.
class CheckpointFolder {
 public:
  static constexpr std::string_view kSuffix = "-checkpoints";  // after the database's name

  explicit CheckpointFolder(std::filesystem::path path) : path_(std::move(path)) {}
  // Beside the database. The start time keeps apart the runs of a database that was deleted and made anew.
  CheckpointFolder(const std::filesystem::path& database, int64_t run, std::string started_at);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path file_for(int64_t step) const;
  [[nodiscard]] std::vector<int64_t> steps() const;  // the latest first

  // Keeps the checkpoint of `step` and the one before it.
  void keep_only_latest(int64_t step) const;
  void remove() const;

 private:
  std::filesystem::path path_;
};

}  // namespace locogym
