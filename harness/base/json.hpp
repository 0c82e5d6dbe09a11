#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace locogym {

// Keeps keys in the order written, so that output reads in a sensible order.
using Json = nlohmann::ordered_json;

// Never throws: bytes that are not UTF-8, from a path or a plugin's message, become U+FFFD.
inline std::string dump(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

template <class T>
Json json_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace locogym
