#pragma once

#include <filesystem>

namespace locogym {

// The folder that holds locogym's bin, include, lib and share. The build tree has the same layout as
// an installation, and both are found from the place of liblocogym.so, so either can be moved.
std::filesystem::path installation_prefix();

}  // namespace locogym
