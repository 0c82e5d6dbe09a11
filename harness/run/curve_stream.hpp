#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "harness/base/child_process.hpp"

namespace locogym {

// --log: a child that follows a run in the database, and hands its curves to TensorBoard or W&B. The run
// never waits for it. See python/locogym/streaming.
class CurveStream {
 public:
  // Throws UsageError if the tool is not installed, or cannot take curves at that place.
  explicit CurveStream(const std::string& destination);

  // A resumed run is streamed from its start.
  void begin(const std::filesystem::path& database, int64_t run);
  // Once the run's end is recorded: waits for the rest to be written. False if that failed.
  bool finish();

  // The same destination, from any working folder.
  static std::string absolute(const std::string& destination);

 private:
  Descriptor socket_;
  std::optional<ChildProcess> process_;
};

}  // namespace locogym
