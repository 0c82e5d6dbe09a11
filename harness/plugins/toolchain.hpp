#pragma once

// The compiler that builds users' plugins.

#include <filesystem>
#include <string>
#include <vector>

#include "harness/base/process.hpp"

namespace locogym {

// $LOCOGYM_CXX, or else the compiler that built locogym. Throws UsageError if it is missing.
std::filesystem::path find_compiler();
std::vector<std::string> torch_includes();
// The compiler with its flags, followed by `more`.
Command compiler_command(const std::vector<std::string>& more);

}  // namespace locogym
