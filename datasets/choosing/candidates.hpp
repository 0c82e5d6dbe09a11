#pragma once

// Which of a folder's entries are its data.

#include <optional>
#include <string>
#include <vector>

#include "datasets/choosing/entries.hpp"
#include "datasets/choosing/split_names.hpp"
#include "datasets/choosing/strays.hpp"

namespace locogym::datasets {

// One with a flaw is a file that should be data, and cannot be read: it is refused if its split is wanted.
struct Candidate : Entry {
  Format format = Format::text;
  Stray stray = Stray::none;
  Naming naming{};
};

struct Wanted {
  std::optional<Format> format{};  // text, json_lines or bare_tokens, if the user gave one
  bool only_text = false;
  bool ignores_names = false;
};

// The entries that hold data of one content, in their order. Sets `listing`'s content, and adds the others to
// its files left out. Throws UsageError, naming `source`, if there is no data, or there are tokens and
// images.
std::vector<Candidate> find_candidates(const std::vector<Entry>& entries, const Wanted& wanted,
                                       const std::string& source, Listing& listing);

[[noreturn]] void refuse_flawed(const Entry& entry);

}  // namespace locogym::datasets
