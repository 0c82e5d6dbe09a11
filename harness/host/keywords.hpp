#pragma once

// The keyword arguments of a Python class or function, as options. python/locogym/keywords.py finds them.

#include "harness/base/json.hpp"
#include "locogym/options.hpp"

namespace locogym {

// Reads each of `declared` from `options`, which checks and records it. Returns the values that were given,
// by name. `declared` may come from a sandbox: whatever is wrong with it throws.
Json read_keywords(const Json& declared, Options& options);

// For a file that sets `variable`, STRATEGY or MODEL, to a built object, and was given the option `key`.
[[noreturn]] void refuse_option_of_object(const std::string& file, const char* variable,
                                          const std::string& key);

}  // namespace locogym
