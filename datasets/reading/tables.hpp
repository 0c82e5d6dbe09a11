#pragma once

#include <filesystem>
#include <memory>

#include "datasets/reading/json_lines.hpp"
#include "datasets/reading/unpacker.hpp"

namespace locogym::datasets {

// The rows of a Parquet or Arrow file as JSON Lines, with the fields that `rules` name. pyarrow reads them.
std::unique_ptr<ByteSource> records_of_table(const std::filesystem::path& file, const RecordRules& rules);

}  // namespace locogym::datasets
