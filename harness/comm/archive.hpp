#pragma once

// Values as bytes, for messages between ranks and for checkpoints, which fix this format: a number is
// 8 little-endian bytes, a string or list is its length and then its items, an optional is a list of
// at most one, and a tensor is an optional of (dtype name, shape, bytes).

#include <ATen/core/Tensor.h>

#include <bit>
#include <cstring>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace locogym {

// A struct joins in with `template <class Archive> void fields(Archive& archive, Mine& value)`, in its
// own namespace or this one, which calls archive(value.a, value.b, ...).
class Packer {
 public:
  template <class... Values>
  Packer& operator()(const Values&... values) {
    (put(values), ...);
    return *this;
  }
  std::string take() { return std::move(bytes_); }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      put(std::bit_cast<int64_t>(static_cast<double>(value)));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      const auto number = static_cast<int64_t>(value);
      bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      put(value.size());
      bytes_ += value;
    } else if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else if constexpr (requires { value.begin(); }) {
      put(value.size());
      for (const auto& item : value) put(item);
    } else {
      fields(*this, const_cast<T&>(value));
    }
  }
  void put(const at::Tensor& tensor);
  void put(at::ScalarType dtype);

  std::string bytes_;
};

// Throws std::runtime_error if the bytes run out or cannot be what is asked for. Tensors come on the CPU.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  Unpacker& operator()(Values&... values) {
    (get(values), ...);
    return *this;
  }
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  [[nodiscard]] bool at_end() const { return rest_.empty(); }

 private:
  std::string_view take(uint64_t count);
  size_t length();

  template <class T>
  void get(T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      value = std::bit_cast<double>(next<int64_t>());
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      int64_t number = 0;
      std::memcpy(&number, take(sizeof number).data(), sizeof number);
      value = static_cast<T>(number);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      value = take(length());
    } else if constexpr (requires { value.has_value(); }) {
      value = next<bool>() ? T(next<typename T::value_type>()) : T();
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (size_t left = length(); left > 0; --left) get(value[next<typename T::key_type>()]);
    } else if constexpr (requires { value.emplace_back(); }) {
      value.clear();
      for (size_t left = length(); left > 0; --left) get(value.emplace_back());
    } else if constexpr (requires { value.begin(); }) {
      for (size_t i = 0, count = length(); i < count; ++i) get(value.at(i));
    } else {
      fields(*this, value);
    }
  }
  void get(at::Tensor& tensor);
  void get(at::ScalarType& dtype);

  std::string_view rest_;
};

}  // namespace locogym
