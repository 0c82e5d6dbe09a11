#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "harness/base/json.hpp"
#include "locogym/options.hpp"

namespace locogym {

// Throws UsageError if the file has more than `most_bytes`; `remedy` ends the message.
void require_small_file(const std::filesystem::path& path, std::string_view what, uintmax_t most_bytes,
                        std::string_view remedy);

// Reads a JSON file that a person saved, in any common encoding. It refuses, with UsageError, bad
// syntax, a repeated key, and a file beyond the limits. `what` is as in "config file".
Json read_json(const std::filesystem::path& path, std::string_view what);

// Throws UsageError, with the nearest spelling, unless `object` is an object with only these keys.
void require_known_keys(const Json& object, const std::vector<std::string>& keys, std::string_view what);

// Nested objects as dotted keys. A list of numbers stays one value; other lists' items are numbered.
Settings settings_from_json(const Json& object, std::string_view what);

// A component in JSON: the command line's spelling as a string, or {"name": ..., "options": {...}}.
Spec spec_from_json(const Json& value, std::string_view what);

// An option's value, or its default, in its JSON type.
Json typed_value(const OptionInfo& option, const std::string& text);
// {"name": ..., "options": {...}} with every option that was read, defaults included.
Json resolved_json(const std::string& name, const std::vector<OptionInfo>& options);

}  // namespace locogym
