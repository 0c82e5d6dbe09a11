#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "results/store/store.hpp"

namespace locogym::results {

inline constexpr size_t kMostSourceBytes = size_t{128} * 1024;

struct Submission {
  std::string name;
  std::optional<std::string> author;
  std::string language;  // cpp, py or json
  std::string source;    // the file's bytes
  std::string sha256;
};

// Throws UsageError for a name, an author or a size that the board cannot take.
void require_acceptable(const Submission& submission);

std::string source_of_submission(Store& store, int64_t id);

// These return a row of the view `submissions`, without the source.

// The version under that name that has the same bytes, or null.
Json find_submission(Store& store, const Submission& submission);
// Stores the name's next version, unless one has the same bytes. `is_new` is added to the row.
Json add_submission(Store& store, const Submission& submission);

}  // namespace locogym::results
