#pragma once

#include "datasets/choosing/account.hpp"
#include "harness/base/json.hpp"
#include "locogym/options.hpp"

namespace locogym {

// Opens the data as a run would, downloading it if need be, and tells its shape, size, hash and files.
// Throws UsageError if it cannot be used.
Json describe_data(const Spec& spec);

// Every file, under `training`, `validation` or `left_out`; and `notes`.
Json describe_files(const datasets::FileAccount& account);

}  // namespace locogym
