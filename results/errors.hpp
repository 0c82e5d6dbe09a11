#pragma once

#include <stdexcept>

namespace locogym::results {

// A value or file that the user gave cannot be used. The program exits with status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A good database could not be read or written: a full disk, say. The program exits with status 1.
class StoreError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace locogym::results
