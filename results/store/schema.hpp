#pragma once

#include <span>
#include <string_view>

namespace locogym::results {

// Marks a SQLite file as ours (PRAGMA application_id): the letters "LOCO".
inline constexpr int kApplicationId = 0x4C4F434F;

// Entry i is the SQL that takes a database from version i to i + 1, so the size is the current
// version (PRAGMA user_version). A released entry never changes: append a new one.
std::span<const std::string_view> migrations();

}  // namespace locogym::results
