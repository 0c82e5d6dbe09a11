#include "harness/checkpoint/safetensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <set>

#include "harness/base/atomic_file.hpp"
#include "harness/base/json.hpp"
#include "locogym/files.hpp"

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

struct StoredFile {
  explicit StoredFile(std::filesystem::path file)
      : path(std::move(file)), bytes(read_bytes(path, "--init file")) {
    uint64_t length = UINT64_MAX;
    if (bytes.size() >= kLengthSize) std::memcpy(&length, bytes.data(), kLengthSize);
    if (length != UINT64_MAX && length <= bytes.size() - kLengthSize)
      header = Json::parse(bytes.substr(kLengthSize, length), nullptr, /*allow_exceptions=*/false);
    if (bytes.starts_with("version https://git-lfs"))
      throw refusal("is a Git LFS pointer; run `git lfs pull`");
    if (!header.is_object())
      throw refusal("is not in the safetensors format, or is cut short; --save writes such a file");
    header.erase("__metadata__");
    data = std::string_view(bytes).substr(kLengthSize + length);
  }

  [[nodiscard]] UsageError refusal(const std::string& problem) const {
    return UsageError(fmt::format("--init file '{}' {}", path.string(), problem));
  }

  [[nodiscard]] UsageError damage(const std::string& name) const {
    return refusal(
        fmt::format("is cut short or malformed at '{}'; copy it again. The dtypes read are F64, F32, "
                    "F16, BF16, I64 and I32",
                    name));
  }

  std::filesystem::path path;
  std::string bytes;
  Json header;
  std::string_view data;
};

struct StoredTensor {
  const StoredFile* file;
  std::string name;
  int slot;
  std::vector<int64_t> shape;
};

// Older versions of transformers stored these with the weights.
bool is_constant(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with(".rotary_emb.inv_freq");
}

std::vector<StoredTensor> match_names(const std::list<StoredFile>& files, const Layout& layout) {
  std::map<std::string, int> slots;
  std::vector<std::string> names;
  for (int slot = 0; const Layout::Entry& entry : layout.entries()) {
    slots[names.emplace_back(entry.spec.name)] = slot;
    for (const std::string& alias : entry.spec.aliases) slots[alias] = slot;
    ++slot;
  }
  for (int slot = 0; const std::string& name : names) {
    if (name.starts_with("transformer.") || name.starts_with("model."))
      slots.emplace(name.substr(name.find('.') + 1), slot);
    ++slot;
  }
  std::vector<StoredTensor> matched;
  for (const StoredFile& file : files) {
    for (const auto& [name, description] : file.header.items()) {
      if (!slots.contains(name) && is_constant(name)) continue;
      if (!slots.contains(name))
        throw file.refusal(fmt::format("holds '{}', which the model lacks. {}", name, suggest(name, names)));
      try {
        matched.push_back({&file, name, slots[name], description.at("shape")});
      } catch (const Json::exception&) {
        throw file.damage(name);
      }
    }
  }
  return matched;
}

at::Tensor as_on_hub(const Weights& weights, int slot, const HubModel* hub_model) {
  const bool is_transposed =
      hub_model != nullptr && hub_model->is_transposed_on_hub(weights.layout->entries()[slot].spec);
  return is_transposed ? weights.view(slot).t() : weights.view(slot);
}

// The values, in the shape of `target`.
at::Tensor values_for(const at::Tensor& target, const StoredTensor& stored, Role role, LoadedLayout& found) {
  const auto& [file, name, slot, shape] = stored;
  const bool differs_in_rows = shape.size() == 2 && target.dim() == 2 && shape[1] == target.size(1);
  const bool is_positions = name.ends_with("wpe.weight");
  const bool has_more_positions = found.is_transposed && is_positions && differs_in_rows &&
                                  shape[0] > target.size(0) &&
                                  shape[0] <= std::ssize(file->data) / std::max<int64_t>(1, shape[1]);
  if (shape != target.sizes() && !has_more_positions) {
    const bool is_token_table = differs_in_rows && role == Role::embedding && !is_positions;
    throw file->refusal(
        fmt::format("has '{}' as [{}], but the model's is [{}]; give the --model that it was saved from{}",
                    name, fmt::join(shape, ", "), fmt::join(target.sizes(), ", "),
                    is_token_table ? ", and the data's option tokenizer or vocabulary" : ""));
  }
  at::Tensor values;
  try {
    values = stored_tensor(file->header.at(name), file->data, shape).to(target.dtype());
  } catch (const std::exception&) {
    throw file->damage(name);
  }
  if (!has_more_positions) return values;
  found.unused_positions = shape[0] - target.size(0);
  return values.narrow(0, 0, target.size(0));
}

}  // namespace

void save_safetensors(const std::filesystem::path& path, const Weights& weights, const HubModel* hub_model) {
  // The wider type first, so that every tensor is aligned.
  std::vector<int> slots = weights.layout->slots(TensorKind::counter);
  for (int slot = 0; slot < std::ssize(weights.layout->entries()); ++slot) {
    if (weights.layout->entries()[slot].spec.kind != TensorKind::counter) slots.push_back(slot);
  }
  Json header{{"__metadata__", {{"format", "pt"}}}};
  size_t offset = 0;
  for (const int slot : slots) {
    const at::Tensor tensor = as_on_hub(weights, slot, hub_model);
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
    const at::Tensor tensor = as_on_hub(weights, slot, hub_model).cpu().contiguous();
    file.write({static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()});
  }
  file.commit();
}

LoadedLayout load_safetensors(const std::vector<std::filesystem::path>& files, const Weights& weights,
                              const HubModel* hub_model) {
  const std::list<StoredFile> stored(files.begin(), files.end());
  const std::vector<StoredTensor> tensors = match_names(stored, *weights.layout);
  const auto& entries = weights.layout->entries();

  // A square matrix does not show which way it lies, so it follows the others.
  LoadedLayout found;
  bool has_two_layouts = false;
  for (const StoredTensor& tensor : tensors) {
    const at::Tensor on_hub = as_on_hub(weights, tensor.slot, hub_model);
    if (on_hub.sizes() == weights.view(tensor.slot).sizes()) continue;
    has_two_layouts = true;
    found.is_transposed |= tensor.shape == on_hub.sizes();
  }
  found.may_be_from_hub = hub_model != nullptr && (found.is_transposed || !has_two_layouts);

  std::set<int> filled;
  for (const StoredTensor& tensor : tensors) {
    const at::Tensor target = as_on_hub(weights, tensor.slot, found.is_transposed ? hub_model : nullptr);
    const at::Tensor values = values_for(target, tensor, entries[tensor.slot].spec.role, found);
    if (!filled.insert(tensor.slot).second && !target.equal(values)) {
      throw tensor.file->refusal(fmt::format(
          "gives the tied weight '{}' different values under its two names; keep one, or untie them",
          tensor.name));
    }
    target.copy_(values);
  }
  for (int slot = 0; slot < std::ssize(entries); ++slot) {
    if (filled.contains(slot)) continue;
    throw stored.front().refusal(
        fmt::format("{}lacks '{}'; give the --model that it was saved from, and of shards their folder",
                    files.size() > 1 ? "and the other shards each " : "", entries[slot].spec.name));
  }
  return found;
}

}  // namespace locogym
