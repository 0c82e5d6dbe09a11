#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "datasets/reading/documents.hpp"
#include "harness/base/python_helper.hpp"

namespace locogym::datasets {

// A chore of python/locogym/prepare that tokenizes what is sent to it; its pieces.py reads that. If its input
// ends before finish(), it removes what it has written, even when this process was killed.
class Tokenizing {
 public:
  // `output`, if any, becomes its standard output.
  explicit Tokenizing(std::vector<std::string> arguments, std::optional<int> output = {});

  // Each throws as PythonHelper::finish does.
  void add(int64_t file, int64_t domain, const Piece& piece);
  Json finish();

 private:
  void flush();

  std::optional<PythonHelper> helper_;
  Descriptor socket_;  // closed first
  std::string unsent_;
};

}  // namespace locogym::datasets
