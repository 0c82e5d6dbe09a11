#pragma once

// Which split a file's path names. "test" and "train" are also just words, as in a book's title.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace locogym::datasets {

// Of those after `training`, the first that has files is validation.
enum class Purpose : uint8_t { unnamed, training, validation, evaluation, test };

constexpr bool is_held_out(Purpose purpose) { return purpose > Purpose::training; }

struct Naming {
  Purpose purpose = Purpose::unnamed;
  Purpose mentioned = Purpose::unnamed;  // by the path's last such word, even as part of a title
};

// Whether a held-out split's word may be part of a title. Among tokens and images it never is.
enum class Titles : uint8_t { possible, impossible };

// For each path, by what follows the folder that all share. A name counts if it says nothing but its split
// ("val/", "train-00000-of-00002.jsonl"), or if the other names bear it out ("wiki.test.raw" beside
// "wiki.train.raw").
std::vector<Naming> name_splits(const std::vector<std::string>& paths, Titles titles);

// The words of a file's or folder's name, in lower case, without numbers and hashes.
std::vector<std::string> words_of(std::string_view name);

Purpose purpose_of_word(std::string_view word);

}  // namespace locogym::datasets
