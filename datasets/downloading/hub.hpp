#pragma once

// Hugging Face's hub, by its own client, which keeps a cache of its own.

#include <cstdint>
#include <filesystem>
#include <string>

namespace locogym::datasets {

enum class HubParts : uint8_t { settings, weights };  // the second includes the first

// `name` itself if it is a path. Otherwise it is a model on the hub, NAME or NAME@REVISION, whose
// configuration and tokenizer are fetched, and its weights if they are wanted. Throws UsageError, saying what
// to do offline.
std::filesystem::path locate_on_hub(const std::string& name, HubParts parts);

// The size of a located tokenizer's vocabulary.
int64_t vocabulary_of_tokenizer(const std::filesystem::path& tokenizer);

}  // namespace locogym::datasets
