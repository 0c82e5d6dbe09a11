#include "harness/plugins/toolchain.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "build_info.hpp"
#include "harness/base/installation.hpp"
#include "locogym/error.hpp"

namespace locogym {

namespace fs = std::filesystem;

fs::path find_compiler() {
  if (const char* chosen = std::getenv("LOCOGYM_CXX"); chosen != nullptr && *chosen != '\0') {
    if (access(chosen, X_OK) == 0) return fs::absolute(chosen);
    throw UsageError(
        fmt::format("there is no C++ compiler at '{}'; set LOCOGYM_CXX to the full path of one", chosen));
  }
  fs::path built_with = Installation::locate(build_info::kCompiler);
  if (!build_info::kIsWheel && access(built_with.c_str(), X_OK) == 0) return built_with;
  if (const auto found = find_on_path("g++")) return *found;
  throw UsageError(
      "there is no C++ compiler: g++ is not on PATH. Install g++ 12 or later, as by `apt install g++`, or "
      "set LOCOGYM_CXX to the full path of one. Built-in and Python strategies need none.");
}

std::vector<std::string> torch_includes() {
  const fs::path headers = Installation::torch() / "include";
  const fs::path front_end = headers / "torch/csrc/api/include";
  // Naming the compiler's own folder would break the order of its #include_next.
  if (headers == "/usr/include") return {front_end};
  return {headers, front_end};
}

// It links nothing: whichever program loads the library already holds liblocogym, LibTorch and fmt.
Command compiler_command(const std::vector<std::string>& more) {
  std::vector<std::string> arguments{find_compiler(),
                                     "-std=c++20",
                                     "-O2",
                                     "-Wall",
                                     "-Wno-psabi",
                                     "-pipe",
                                     "-shared",
                                     "-fPIC",
                                     "-fvisibility-inlines-hidden",
                                     "-fno-semantic-interposition",
                                     fmt::format("-D_GLIBCXX_USE_CXX11_ABI={}", _GLIBCXX_USE_CXX11_ABI)};
  for (const std::string& folder : torch_includes()) arguments.insert(arguments.end(), {"-isystem", folder});
#ifdef FMT_HEADER_ONLY
  arguments.emplace_back("-DFMT_HEADER_ONLY");
#endif
  arguments.insert(arguments.end(), more.begin(), more.end());
  return {.arguments = arguments,
          .environment = {{"PATH", find_compiler().parent_path().string() + ":/usr/bin:/bin"}},
          .inherits_environment = false};
}

}  // namespace locogym
