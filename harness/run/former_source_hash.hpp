#pragma once

// How checkpoints without the key `code` identify a source file. Only resuming one of them uses it.

#include <filesystem>
#include <string>

namespace locogym {

// The SHA-256 of `bytes`, the content of the C++ or Python file at `path`. If the file includes headers or
// imports modules from its own folder, the hash covers those too, and what they use in turn. A sandbox shows
// it none of them.
std::string former_source_hash(const std::filesystem::path& path, const std::string& bytes, bool sandbox);

}  // namespace locogym
