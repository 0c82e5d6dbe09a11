#pragma once

// From the paths that the user typed to the files that train, validate or are left out.

#include <string>
#include <vector>

#include "datasets/choosing/candidates.hpp"
#include "datasets/reading/listing.hpp"

namespace locogym::datasets {

struct DataRequest {
  std::vector<std::string> paths;  // files, folders or globs
  std::vector<std::string> validation{};
  Wanted wanted{};
  FolderLinks links = FolderLinks::follow;
  bool reads_each_file_once = false;  // otherwise a link to a file beside it repeats that file
};

// Every entry at those paths is in one of the listing's lists. Throws UsageError if none is left to train on,
// or if one that is needed cannot be read.
Listing choose_files(const DataRequest& request);

}  // namespace locogym::datasets
