#pragma once

#include <filesystem>
#include <string>

namespace locogym {

struct StarterRequest {
  std::string name;  // of the strategy and its file, with or without the extension
  bool in_python = false;
  std::string from{};  // a built-in strategy to copy, in place of the template
};

// Writes a working strategy to start from, and returns its file. It never replaces one.
std::filesystem::path write_starter(const StarterRequest& request);

}  // namespace locogym
