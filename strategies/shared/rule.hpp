#pragma once

#include "locogym/options.hpp"

namespace locogym::strategies {

// Reads `rule`, for a method that locogym 1.0 built otherwise than its authors did. That rule stays, because
// runs and checkpoints were made with it.
inline bool follows_authors(Options& options) {
  return options.choice("rule", "authors", {"authors", "locogym-1.0"}, "whose version of the method") ==
         "authors";
}

}  // namespace locogym::strategies
