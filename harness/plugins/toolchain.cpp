#include "harness/plugins/toolchain.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <sstream>

#include "build_info.hpp"
#include "harness/base/installation.hpp"
#include "locogym/error.hpp"

namespace locogym {

namespace fs = std::filesystem;

fs::path find_compiler() {
  const char* chosen = std::getenv("LOCOGYM_CXX");
  fs::path path = chosen != nullptr && *chosen != '\0' ? chosen : Installation::locate(build_info::kCompiler);
  if (access(path.c_str(), X_OK) != 0) {
    throw UsageError(fmt::format("there is no C++ compiler at '{}'; set LOCOGYM_CXX to the full path of one",
                                 path.string()));
  }
  return fs::absolute(path);
}

std::vector<std::string> torch_includes() {
  std::vector<std::string> folders;
  std::istringstream list(build_info::kTorchIncludes);
  for (std::string folder; std::getline(list, folder, ';');) {
    // Naming the compiler's own folder would break the order of its #include_next.
    if (folder != "/usr/include") folders.push_back(Installation::locate(folder));
  }
  return folders;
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
