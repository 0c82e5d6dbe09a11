#pragma once

#include "locogym/options.hpp"

namespace locogym {

inline constexpr const char* kFirstRule = "locogym-1.0";

// Reads `rule`, for a method that locogym 1.0 built otherwise than its authors did. That rule stays, because
// runs and checkpoints were made with it.
inline bool follows_authors(Options& options) {
  return options.choice("rule", "authors", {"authors", kFirstRule}, "whose version of the method") ==
         "authors";
}

}  // namespace locogym
