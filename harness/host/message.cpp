#include "harness/host/message.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "harness/base/text.hpp"

namespace locogym {
namespace {

constexpr std::pair<std::string_view, at::ScalarType> kDtypes[] = {{"float32", at::kFloat},
                                                                   {"int64", at::kLong},
                                                                   {"uint8", at::kByte},
                                                                   {"bool", at::kBool},
                                                                   {"int8", at::kChar},
                                                                   {"int16", at::kShort},
                                                                   {"int32", at::kInt},
                                                                   {"uint16", at::kUInt16},
                                                                   {"uint32", at::kUInt32},
                                                                   {"uint64", at::kUInt64},
                                                                   {"float16", at::kHalf},
                                                                   {"bfloat16", at::kBFloat16},
                                                                   {"float64", at::kDouble},
                                                                   {"complex64", at::kComplexFloat},
                                                                   {"complex128", at::kComplexDouble},
                                                                   {"float8_e4m3fn", at::kFloat8_e4m3fn},
                                                                   {"float8_e5m2", at::kFloat8_e5m2},
                                                                   {"float8_e4m3fnuz", at::kFloat8_e4m3fnuz},
                                                                   {"float8_e5m2fnuz", at::kFloat8_e5m2fnuz},
                                                                   {"float8_e8m0fnu", at::kFloat8_e8m0fnu}};

int64_t integer_within(const Json& value, const char* key, int64_t least, int64_t most) {
  if (!value.is_number_integer() || value.get<int64_t>() < least || value.get<int64_t>() > most) {
    throw MalformedMessage(fmt::format("'{}' must be a whole number from {} to {}", key, least, most));
  }
  return value.get<int64_t>();
}

std::string text_in(const Json& value, const char* key) {
  if (!value.is_string()) throw MalformedMessage(fmt::format("'{}' must be text", key));
  return value.get<std::string>();
}

Json list_in(const Json& head, const char* key) {
  Json list = head.value(key, Json::array());
  if (!list.is_array()) throw MalformedMessage(fmt::format("'{}' must be a list", key));
  return list;
}

Json read_head(const ByteReader& read) {
  constexpr uint32_t kLongestHead = 1U << 22U;
  constexpr int kDeepest = 8;         // copying a JSON value recurses
  constexpr int kMostKeys = 1 << 16;  // finding one scans them all
  uint32_t length = 0;
  read(reinterpret_cast<char*>(&length), sizeof length);
  if (length > kLongestHead) throw MalformedMessage(fmt::format("a head of {} bytes", length));
  std::string text(length, '\0');
  read(text.data(), length);
  int keys = 0;
  const auto within_limits = [&](int depth, Json::parse_event_t event, Json& /*parsed*/) {
    keys += event == Json::parse_event_t::key ? 1 : 0;
    if (depth > kDeepest || keys > kMostKeys) throw MalformedMessage("its head is too intricate");
    return true;
  };
  Json head = Json::parse(text, within_limits, /*allow_exceptions=*/false);
  if (!head.is_object()) throw MalformedMessage("its head is not a JSON object");
  return head;
}

}  // namespace

std::string Message::text(const char* key) const { return text_in(head.value(key, Json()), key); }

int64_t Message::integer(const char* key, int64_t least, int64_t most) const {
  return integer_within(head.value(key, Json()), key, least, most);
}

std::vector<int64_t> Message::integers(const char* key, int64_t most) const {
  std::vector<int64_t> values;
  for (const Json& value : list_in(head, key)) values.push_back(integer_within(value, key, 0, most));
  return values;
}

std::vector<std::string> Message::texts(const char* key) const {
  std::vector<std::string> values;
  for (const Json& value : list_in(head, key)) values.push_back(text_in(value, key));
  return values;
}

std::string Message::bytes() const {
  if (tensors.size() != 1) throw MalformedMessage("it must carry one tensor");
  return {static_cast<const char*>(tensors[0].const_data_ptr()), tensors[0].nbytes()};
}

void write_message(const Message& message, const ByteWriter& write) {
  Json head = message.head;
  for (const at::Tensor& tensor : message.tensors) {
    head["tensors"].push_back(Json::array({dtype_name(tensor.scalar_type()), tensor.numel()}));
  }
  std::string text = dump(head);
  const auto length = static_cast<uint32_t>(text.size());
  text.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  write(text.data(), text.size());
  for (const at::Tensor& tensor : message.tensors) {
    const at::Tensor plain = tensor.cpu().resolve_conj().resolve_neg().contiguous();
    write(static_cast<const char*>(plain.const_data_ptr()), plain.nbytes());
  }
}

Message read_message(const ByteReader& read, int64_t most_bytes) {
  Message message{read_head(read)};
  int64_t left = most_bytes;
  for (const Json& entry : list_in(message.head, "tensors")) {
    if (!entry.is_array() || entry.size() != 2) throw MalformedMessage("a tensor must be [dtype, elements]");
    const at::ScalarType dtype = dtype_named(text_in(entry[0], "dtype"));
    const int64_t elements = integer_within(entry[1], "elements", 0, INT64_MAX);
    if (elements > left / static_cast<int64_t>(at::elementSize(dtype))) {
      throw std::runtime_error(fmt::format("its process sent a message larger than its memory, {}",
                                           format_bytes(static_cast<double>(most_bytes))));
    }
    const at::Tensor& tensor = message.tensors.emplace_back(at::empty({elements}, dtype));
    left -= static_cast<int64_t>(tensor.nbytes());
    read(static_cast<char*>(tensor.data_ptr()), tensor.nbytes());
  }
  return message;
}

at::Tensor tensor_of_bytes(std::string_view bytes) {
  at::Tensor tensor = at::empty({std::ssize(bytes)}, at::kByte);
  std::ranges::copy(bytes, static_cast<char*>(tensor.data_ptr()));
  return tensor;
}

std::string dtype_name(at::ScalarType dtype) {
  for (const auto& [name, known] : kDtypes) {
    if (known == dtype) return std::string(name);
  }
  throw std::invalid_argument(
      fmt::format("a {} tensor cannot leave its process; view it as bytes", at::toString(dtype)));
}

at::ScalarType dtype_named(const std::string& name) {
  for (const auto& [known, dtype] : kDtypes) {
    if (known == name) return dtype;
  }
  throw MalformedMessage(fmt::format("the dtype '{:.40}' is unknown", name));
}

}  // namespace locogym
