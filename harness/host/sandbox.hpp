#pragma once

// What a stranger's code may see and use. docs/sandbox.md gives the promises.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "harness/base/child_process.hpp"

namespace locogym {

struct SandboxLimits {
  double call_seconds = 0;  // of waiting for one call of a strategy
  double compile_seconds = 0;
  int64_t memory_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t output_bytes = 0;
  int threads = 0;

  // The defaults for a model of this size, with $LOCOGYM_SANDBOX_LIMITS laid over them. Throws
  // UsageError if that is malformed.
  static SandboxLimits for_model(int64_t parameters, int nodes);
};

class Sandbox {
 public:
  // The compiler starts processes of its own; a strategy may not.
  enum class Tenant : uint8_t { strategy, compiler };

  // It shows the system's libraries and a private /tmp.
  Sandbox(Tenant tenant, const SandboxLimits& limits);

  // Read-only, at the same path. A path that does not exist is skipped.
  void show(const std::filesystem::path& path);
  void show_at(const std::filesystem::path& path, const std::filesystem::path& place);
  // These folders of an installation such as /usr. Never its `share`, where data lives.
  void show_parts(const std::filesystem::path& prefix, const std::vector<std::string>& parts);
  // The libraries that this program was linked with.
  void show_own_libraries();
  // Bubblewrap's own options, such as {"--chdir", FOLDER}.
  void add(const std::vector<std::string>& options);

  [[nodiscard]] Confinement confinement() const;

 private:
  [[nodiscard]] bool shows(const std::filesystem::path& path) const;

  Tenant tenant_;
  SandboxLimits limits_;
  std::vector<std::filesystem::path> shown_;
  std::vector<std::string> options_;
};

// Throws UsageError, with the cause, if this machine cannot make a sandbox.
void require_sandbox();

}  // namespace locogym
