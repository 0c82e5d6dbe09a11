#pragma once

// What identifies an author's source, so that a sweep or a resumed run notices an edit to any part of it.

#include <filesystem>
#include <string>

namespace locogym {

// The SHA-256 of `bytes`, the content of the C++ or Python file at `path`. If the file includes headers or
// imports modules from its own folder, the hash covers those too, and what they use in turn. A sandbox shows
// it none of them.
std::string source_hash(const std::filesystem::path& path, const std::string& bytes, bool sandbox);

}  // namespace locogym
