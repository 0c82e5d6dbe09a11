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
  // Unless `needed` is plainly an object that the file has built, which then need not be run to find out.
  bool may_take_options = false;
};

// Outside a sandbox, all children are forked from one interpreter that has imported PyTorch.
GuestStarter python_starter();

// False if LOCOGYM_PYTHON names another.
bool is_python_of_the_build();

// What any interpreter that runs a user's file needs in its environment.
std::map<std::string, std::string> python_environment();

// One compute thread, whatever the library.
std::map<std::string, std::string> single_threaded_environment();

}  // namespace locogym
