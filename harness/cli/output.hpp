#pragma once

#include <string_view>

#include "harness/base/json.hpp"
#include "harness/base/messages.hpp"

namespace locogym::cli {

// Keeps standard output for results. From here on, what a plugin or a child process prints there
// goes to standard error instead, so it can never spoil --json.
void reserve_standard_output();

// To the real standard output. Throws std::runtime_error if it cannot be written.
void print_result(std::string_view text);
void print_json(const Json& value);

}  // namespace locogym::cli
