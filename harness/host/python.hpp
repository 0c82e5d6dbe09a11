#pragma once

// Starting the Python side, python/locogym/host.

#include <string>

#include "harness/host/guest.hpp"

namespace locogym {

// An author's file, read once, so that what runs is what was hashed.
struct PythonFile {
  // Throws UsageError if it is missing, is not valid Python, or cannot define `needed`. It runs none of it.
  PythonFile(const std::string& path, const std::string& needed, bool sandbox);

  Code code;
  Message load;  // {name, folder}, with the source
};

// Outside a sandbox, all children of one starter are forked from one interpreter that has imported PyTorch.
GuestStarter python_starter();

// One compute thread, whatever the library.
std::map<std::string, std::string> single_threaded_environment();

}  // namespace locogym
