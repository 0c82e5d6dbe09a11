#include "locogym/installation.hpp"

#include <dlfcn.h>

#include <stdexcept>

namespace locogym {

std::filesystem::path installation_prefix() {
  static const char anchor = 0;
  Dl_info library{};
  if (dladdr(&anchor, &library) == 0) throw std::runtime_error("cannot tell where liblocogym.so is");
  return std::filesystem::canonical(library.dli_fname).parent_path().parent_path();
}

}  // namespace locogym
