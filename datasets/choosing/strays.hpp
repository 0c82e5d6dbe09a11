#pragma once

// The files that lie beside data without being data, known by their names.

#include <cstdint>
#include <filesystem>
#include <string>

namespace locogym::datasets {

enum class Stray : uint8_t {
  none,
  notes,   // a text like any other, except beside files named for splits
  about,   // a README, licence, checksum, log or metadata
  code,    // a script, source file or configuration
  litter,  // a backup or cache
};

// For a file of text or tokens.
Stray stray_kind(const std::filesystem::path& file);

// In lower case, without the dot, and before that of a packing.
std::string extension_of(const std::filesystem::path& file);

}  // namespace locogym::datasets
