#pragma once

// The public data sets that have names. Each function fetches into the cache whatever is missing there.

#include <string>
#include <string_view>

#include "datasets/reading/listing.hpp"

namespace locogym::datasets {

inline constexpr int kFinewebShards = 103;

Listing fetch_shakespeare();
Listing fetch_mnist();
Listing fetch_fashion_mnist();
Listing fetch_cifar10();
// The validation shard and the first `shards` for training.
Listing fetch_fineweb(int shards);

// GPT-2's vocab.json and merges.txt. Returns their folder.
std::filesystem::path fetch_gpt2_tokenizer();

// Any one file. Returns its place in the cache.
std::filesystem::path fetch_address(const std::string& address, const std::string& sha256);

}  // namespace locogym::datasets
