#pragma once

#include <filesystem>
#include <string>

#include "datasets/reading/listing.hpp"

namespace locogym::datasets {

// By the first bytes; by the name only where formats have no header to tell them apart. Whatever is not
// recognised is `text`, which the text reader may still refuse.
Format recognise(const std::filesystem::path& file);

// Throws UsageError for a file without a header whose tokens seem to be wider than 16 bits.
void refuse_wider_than_uint16(const std::filesystem::path& file);

// In lower case, without a final ".gz".
std::string plain_name(const std::filesystem::path& file);

}  // namespace locogym::datasets
