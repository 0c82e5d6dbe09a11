#pragma once

#include <stdexcept>

namespace locogym {

// Bad input from the user. Thrown from a constructor or from init_node, it ends the program with
// status 2 before training and records no run. The message names the value and the remedy.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace locogym
