#pragma once

// What a component's code is known by (docs/studies.md, "A result's identity").

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "harness/base/json.hpp"

namespace locogym {

// SHA-256 by file name. A name is relative to the folder of the user's file, if it was reached from there.
// A file that was looked for in vain has "", and a large one that Python read has "SIZE bytes at MTIME".
using FileHashes = std::map<std::string, std::string>;

// The further files that a compiler or an interpreter has read for a user's file. Thread-safe.
class FilesRead {
 public:
  // In place of the hash of a file that was read twice, with different content. No file has it.
  static constexpr const char* kChangedMeanwhile = "changed";

  void add(const FileHashes& more);
  // What a run has written itself is no input of it.
  void note_written(const std::string& name);
  [[nodiscard]] FileHashes hashes() const;

 private:
  mutable std::mutex mutex_;
  FileHashes hashes_;
  std::set<std::string> written_;
};

struct Code {
  std::string sha256{};           // of the user's file alone, or of the built-in's library
  std::optional<int> revision{};  // of a built-in
  std::filesystem::path file{};   // the user's
  std::string component{};        // what use= chose in it
  bool sandboxed = false;
  std::shared_ptr<FilesRead> read = std::make_shared<FilesRead>();  // for Python, it grows as the run goes on

  // Of a user's file as it is now, without building or running it. Throws UsageError if it cannot be read.
  static Code of_file(const std::filesystem::path& file);

  // One hash over `sha256` and the files found so far; `sha256` itself if there are none.
  [[nodiscard]] std::string whole_hash() const;
  // As a run records it: {revision}, or {sha256, component, sandboxed, files, folder, working_folder}.
  [[nodiscard]] Json json() const;

  [[nodiscard]] std::filesystem::path folder() const { return file.parent_path().lexically_normal() / ""; }
  [[nodiscard]] std::string name_of(const std::filesystem::path& other) const;
  // Empty if there is no such file.
  [[nodiscard]] std::string present_hash(const std::string& name) const;
  // Those of `files` that have come, have gone, or have other content now.
  [[nodiscard]] std::vector<std::string> changed_among(const FileHashes& files) const;
};

}  // namespace locogym
