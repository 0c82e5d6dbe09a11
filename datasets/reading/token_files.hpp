#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "datasets/reading/listing.hpp"
#include "datasets/reading/token_stream.hpp"
#include "datasets/reading/token_width.hpp"

namespace locogym::datasets {

// llm.c's header: 256 int32, of which the first three are a magic number, a version and the token count.
inline constexpr size_t kShardHeaderBytes = 1024;

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

bool has_shard_magic(std::string_view head);
// True for a header with a wrong magic number too, so that it is refused and never read as tokens.
bool has_shard_header(std::string_view head);

// Each throws UsageError for a file that is truncated or has a wrong header.
TokenArray open_shard(const std::filesystem::path& file);
// Files without a header are read as `bare` says, and shown to it.
TokenStream open_tokens(const std::vector<DataFile>& files, BareTokens& bare);

}  // namespace locogym::datasets
