#pragma once

#include <span>
#include <string_view>

#include "results/store/sqlite.hpp"

namespace locogym::results {

// Brings a blank or older database up to date with `steps` (see schema.hpp), in one transaction. Throws
// UsageError, and changes nothing, for another program's database, a newer one or a damaged one. One that
// cannot be written goes on in a temporary copy.
void migrate(Database& database, std::span<const std::string_view> steps);

}  // namespace locogym::results
