#include "harness/host/sandbox.hpp"

#include <fmt/format.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "build_info.hpp"
#include "harness/base/installation.hpp"
#include "locogym/options.hpp"

namespace locogym {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLimitsVariable = "LOCOGYM_SANDBOX_LIMITS";

// Taken before main(), so that no plugin, which might hold data, is among them.
const std::vector<fs::path> kLinkedLibraries = [] {
  std::vector<fs::path> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        if (library->dlpi_name[0] == '/')
          static_cast<std::vector<fs::path>*>(found)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}();

[[noreturn]] void cannot_sandbox(std::string_view cause) {
  throw UsageError(fmt::format(
      "this machine cannot make a sandbox, so nothing was run: {}\nIt needs bubblewrap and user namespaces. "
      "Where "
      "AppArmor denies those, as on Ubuntu 24.04, run `sudo sysctl "
      "kernel.apparmor_restrict_unprivileged_userns=0`, "
      "or give bubblewrap a profile (docs/sandbox.md). Code that you trust runs without --sandbox.",
      cause));
}

std::string find_bubblewrap() {
  const char* chosen = std::getenv("LOCOGYM_BWRAP");
  if (chosen != nullptr && *chosen != '\0') {
    if (access(chosen, X_OK) == 0) return chosen;
    cannot_sandbox(fmt::format("there is no bubblewrap at '{}'; set LOCOGYM_BWRAP to its full path", chosen));
  }
  std::vector<fs::path> places{find_on_path("bwrap").value_or(""), "/usr/bin/bwrap"};
  if (!build_info::kIsWheel) {
    const auto beside = [](const char* tool) { return Installation::locate(tool).parent_path() / "bwrap"; };
    places.insert(places.begin(), {beside(build_info::kPython), beside(build_info::kCompiler)});
  }
  for (const fs::path& place : places) {
    if (access(place.c_str(), X_OK) == 0) return place;
  }
  cannot_sandbox(
      "bwrap is not on PATH. Install it, as by `apt install bubblewrap`, or set LOCOGYM_BWRAP to its full "
      "path.");
}

}  // namespace

SandboxLimits SandboxLimits::for_model(int64_t parameters, int nodes) {
  const char* given = std::getenv(kLimitsVariable);
  const bool is_set = given != nullptr && *given != '\0';
  Options options(kLimitsVariable,
                  is_set ? Spec::parse(fmt::format("{}:{}", kLimitsVariable, given)).settings : Settings());
  const Range sensible{.low = 0, .high = 1e9, .excludes_low = true};
  const auto megabytes = [&](std::string_view key, double fallback) {
    return static_cast<int64_t>(1e6 * options.number(key, fallback, sensible, ""));
  };
  const double millions = std::floor(static_cast<double>(parameters) / 1e6);
  // Room for optimizer state and temporaries, and for two gathered copies of every node's weights.
  const double copies = 24 + 2.0 * nodes;
  const SandboxLimits limits{.call_seconds = options.number("call_seconds", 30 + millions, sensible, ""),
                             .compile_seconds = options.number("compile_seconds", 180, sensible, ""),
                             .memory_bytes = megabytes("memory_mb", 2000 + copies * sizeof(float) * millions),
                             .scratch_bytes = megabytes("scratch_mb", 256),
                             .output_bytes = megabytes("output_mb", 8),
                             .threads = options.positive("threads", 64, "")};
  options.finish();
  return limits;
}

Sandbox::Sandbox(Tenant tenant, const SandboxLimits& limits) : tenant_(tenant), limits_(limits) {
  add({"--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"});
  add({"--proc", "/proc", "--dev", "/dev", "--size", std::to_string(limits.scratch_bytes), "--tmpfs",
       "/tmp"});
  add({"--size", "65536", "--tmpfs", "/dev/shm"});  // OpenMP keeps a small file there
  add({"--setenv", "HOME", "/tmp", "--setenv", "USER", "sandbox"});
  if (tenant == Tenant::strategy) add({"--chdir", "/tmp"});
  for (const char* path :
       {"/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache", "/sys/devices/system/cpu"}) {
    show(path);
  }
}

bool Sandbox::shows(const fs::path& path) const {
  return std::ranges::any_of(shown_, [&](const fs::path& folder) {
    return std::ranges::mismatch(folder, path).in1 == folder.end();
  });
}

void Sandbox::show(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  std::error_code ignored;
  if (shows(normal) || !fs::exists(normal, ignored)) return;
  shown_.push_back(normal);
  show_at(normal, normal);
}

void Sandbox::show_at(const fs::path& path, const fs::path& place) {
  add({"--ro-bind", fs::canonical(path), place});
}

void Sandbox::show_parts(const fs::path& prefix, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) show(prefix / part);
}

void Sandbox::show_own_libraries() {
  // LibTorch's BLAS loads further libraries from beside itself as it runs.
  show_parts(Installation::torch(), {"lib"});
  if (build_info::kIsWheel) {
    add({"--setenv", "LD_LIBRARY_PATH", Installation::torch() / "lib"});
    show(Installation::python_packages() / "locogym.libs");
  }
  for (const fs::path& library : kLinkedLibraries) show(library);
}

void Sandbox::add(const std::vector<std::string>& options) {
  options_.insert(options_.end(), options.begin(), options.end());
}

Confinement Sandbox::confinement() const {
  // A strategy's memory is capped once its interpreter has started; see Guest.
  constexpr int64_t kCompilerMemory = 4'000'000'000;
  const bool is_compiler = tenant_ == Tenant::compiler;
  std::vector<std::string> arguments{is_compiler ? "compiler" : "strategy",
                                     std::to_string(limits_.scratch_bytes),
                                     std::to_string(is_compiler ? kCompilerMemory : 0), find_bubblewrap()};
  arguments.insert(arguments.end(), options_.begin(), options_.end());
  // The default corpus and its source lie beside PyTorch if pip has installed locogym or CMake.
  for (const fs::path& folder : {Installation::shared(), fs::path(build_info::kCorpusPackage)}) {
    if (shows(folder) && fs::exists(folder))
      arguments.insert(arguments.end(), {"--tmpfs", folder, "--remount-ro", folder});
  }
  arguments.insert(arguments.end(),
                   {"--remount-ro", "/dev", "--remount-ro", "/proc", "--remount-ro", "/", "--"});
  return {arguments, limits_.compile_seconds, limits_.output_bytes};
}

void require_sandbox() {
  Sandbox sandbox(Sandbox::Tenant::strategy, SandboxLimits::for_model(0, 1));
  sandbox.show_own_libraries();
  sandbox.show(Installation::launcher());
  // With no arguments the launcher does nothing.
  const Finished trial = run_to_end({.arguments = {Installation::launcher()}}, sandbox.confinement());
  if (!trial.exit.succeeded())
    cannot_sandbox(trial.output.empty() ? "bubblewrap " + trial.exit.describe() : trial.output);
}

}  // namespace locogym
