#include "harness/checkpoint/safetensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>
#include <set>

#include "harness/base/atomic_file.hpp"
#include "harness/base/json.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {
namespace {

constexpr size_t kLengthSize = 8;

// Throws Json::exception or std::out_of_range if the description is malformed.
at::Tensor stored_tensor(const Json& description, std::string_view data, const std::vector<int64_t>& shape) {
  static const std::map<std::string, at::ScalarType> dtypes{{"F64", at::kDouble}, {"F32", at::kFloat},
                                                            {"F16", at::kHalf},   {"BF16", at::kBFloat16},
                                                            {"I64", at::kLong},   {"I32", at::kInt}};
  at::Tensor tensor = at::empty(shape, dtypes.at(description.at("dtype").get<std::string>()));
  const auto [start, end] = description.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  if (start > end || end > data.size() || end - start != tensor.nbytes()) throw std::out_of_range("offsets");
  std::ranges::copy(data.substr(start, end - start), static_cast<char*>(tensor.data_ptr()));
  return tensor;
}

}  // namespace

void save_safetensors(const std::filesystem::path& path, const Weights& weights) {
  // The wider type first, so that every tensor is aligned.
  std::vector<int> slots = weights.layout->slots(TensorKind::counter);
  for (int slot = 0; slot < std::ssize(weights.layout->entries()); ++slot) {
    if (weights.layout->entries()[slot].spec.kind != TensorKind::counter) slots.push_back(slot);
  }
  Json header{{"__metadata__", {{"format", "pt"}}}};
  size_t offset = 0;
  for (const int slot : slots) {
    const at::Tensor tensor = weights.view(slot);
    const size_t start = std::exchange(offset, offset + tensor.nbytes());
    header[weights.layout->entries()[slot].spec.name] = {
        {"dtype", tensor.is_floating_point() ? "F32" : "I64"},
        {"shape", tensor.sizes().vec()},
        {"data_offsets", {start, offset}}};
  }
  std::string text = dump(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&length), kLengthSize});
  file.write(text);
  for (const int slot : slots) {
    const at::Tensor tensor = weights.view(slot).cpu();
    file.write({static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()});
  }
  file.commit();
}

std::string load_safetensors(const std::filesystem::path& path, const Weights& weights) {
  const std::string bytes = read_bytes(path, "--init file");
  const auto refusal = [&](const std::string& problem) {
    return UsageError(fmt::format("--init file '{}' {}", path.string(), problem));
  };
  uint64_t length = UINT64_MAX;
  if (bytes.size() >= kLengthSize) std::memcpy(&length, bytes.data(), kLengthSize);
  const bool has_header = length != UINT64_MAX && length <= bytes.size() - kLengthSize;
  const Json header =
      has_header ? Json::parse(bytes.substr(kLengthSize, length), nullptr, /*allow_exceptions=*/false)
                 : Json();
  if (!header.is_object()) throw refusal("is not in the safetensors format; --save writes such a file");

  std::map<std::string, int> slots;
  std::vector<std::string> names;
  const auto& entries = weights.layout->entries();
  for (int slot = 0; slot < std::ssize(entries); ++slot) {
    slots[names.emplace_back(entries[slot].spec.name)] = slot;
    for (const std::string& alias : entries[slot].spec.aliases) slots[alias] = slot;
  }
  std::set<int> filled;
  for (const auto& [name, description] : header.items()) {
    if (name == "__metadata__") continue;
    if (!slots.contains(name))
      throw refusal(fmt::format("holds '{}', which the model lacks. {}", name, suggest(name, names)));
    const at::Tensor target = weights.view(slots[name]);
    at::Tensor values;
    try {
      const auto shape = description.at("shape").get<std::vector<int64_t>>();
      if (shape != target.sizes()) {
        throw refusal(
            fmt::format("has '{}' as [{}], but the model's is [{}]; give the --model that it was saved from",
                        name, fmt::join(shape, ", "), fmt::join(target.sizes(), ", ")));
      }
      values = stored_tensor(description, std::string_view(bytes).substr(kLengthSize + length), shape)
                   .to(target.dtype());
    } catch (const UsageError&) {
      throw;
    } catch (const std::exception&) {
      throw refusal(fmt::format(
          "is cut short or malformed at '{}'; the dtypes read are F64, F32, F16, BF16, I64 and I32", name));
    }
    if (!filled.insert(slots[name]).second && !target.equal(values)) {
      throw refusal(
          fmt::format("gives the tied weight '{}' different values under its two names; keep one", name));
    }
    target.copy_(values);
  }
  for (int slot = 0; slot < std::ssize(entries); ++slot) {
    if (!filled.contains(slot))
      throw refusal(fmt::format("lacks '{}'; give the --model that it was saved from", names[slot]));
  }
  return Sha256().add(bytes).hex();
}

}  // namespace locogym
