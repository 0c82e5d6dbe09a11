#pragma once

// What became of each file of a data set.

#include <optional>
#include <string>
#include <vector>

#include "datasets/reading/listing.hpp"

namespace locogym::datasets {

struct FileAccount {
  // A file that gives samples to both is in both.
  std::vector<std::string> training;
  std::vector<std::string> validation;
  bool validates_on_tail = false;
  std::vector<LeftOut> left_out;
  std::vector<std::string> notes;
};

// What a data set that is made of files offers besides Dataset.
class ReadsFiles {
 public:
  virtual ~ReadsFiles() = default;
  [[nodiscard]] virtual FileAccount files() const = 0;
};

// Without validation files or a tail, validation is the test images in CIFAR-10's archive.
FileAccount account_of(const Listing& listing, const std::optional<Tail>& tail);

// Where the last tenth of each of `count` documents or domains is scored, wherever files end.
FileAccount account_by_parts(const Listing& listing, int64_t count, std::string_view parts);

// Prints it on standard error, in a few lines however many files there are. A job says the same thing only
// once, however often it opens the data and however many ranks it has.
void tell_account(const std::string& source, const FileAccount& account);

}  // namespace locogym::datasets
