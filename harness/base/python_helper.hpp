#pragma once

// Chores that a Python library does for the harness. The other half is python/locogym/helper.py.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/base/json.hpp"
#include "harness/base/process.hpp"

namespace locogym {

class PythonHelper {
 public:
  // Starts `python -m locogym.MODULE`. `descriptors` are as a Command's; it shares standard error.
  PythonHelper(const std::string& module, std::vector<std::string> arguments,
               std::map<int, int> descriptors = {});
  PythonHelper(const PythonHelper&) = delete;
  PythonHelper& operator=(const PythonHelper&) = delete;
  // It waits, so first close whatever the helper reads or writes.
  ~PythonHelper();

  // Waits for its result. Throws UsageError with its message if it refused its input, and std::runtime_error
  // if it failed otherwise.
  Json finish();

 private:
  std::string module_;
  Descriptor answer_;
  std::optional<pid_t> child_;
};

}  // namespace locogym
