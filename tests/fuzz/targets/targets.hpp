#pragma once

// The parsers written here, as functions of arbitrary bytes.

#include <string>
#include <vector>

namespace locogym::test {

struct FuzzTarget {
  std::string name;
  // Valid inputs, to mutate.
  std::vector<std::string> (*seeds)();
  // Whether the input was accepted. It may be refused only in the way that the parser documents: any other
  // exception, a crash or a hang is a bug.
  bool (*accepts)(const std::string& input);
};

const std::vector<FuzzTarget>& fuzz_targets();

}  // namespace locogym::test
