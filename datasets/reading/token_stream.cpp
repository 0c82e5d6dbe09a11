#include "datasets/reading/token_stream.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "locogym/error.hpp"
#include "locogym/hash.hpp"

namespace locogym::datasets {
namespace {

template <class T>
void widen(std::string_view bytes, int64_t first, std::span<int64_t> tokens) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse)
    tokens[i] = static_cast<int64_t>(little_endian_at<T>(bytes, (first + i) * sizeof(T)));
  }
}

auto widener_for(const TokenArray& array) {
  switch (array.width) {
    case 1:
      return array.is_signed ? widen<int8_t> : widen<uint8_t>;
    case 2:
      return array.is_signed ? widen<int16_t> : widen<uint16_t>;
    case 4:
      return array.is_signed ? widen<int32_t> : widen<uint32_t>;
    default:
      return widen<int64_t>;
  }
}

}  // namespace

Bytes TokenStream::Part::map() const {
  Bytes bytes = map_stored(unmapped_file);
  const auto wanted = static_cast<size_t>(size * array.width);
  if (bytes.view.size() < wanted)
    throw UsageError(array.source + " has shrunk since it was opened. Leave data as it is during a run.");
  bytes.view.remove_prefix(bytes.view.size() - wanted);
  return bytes;
}

void TokenStream::append(TokenArray array) {
  const int64_t count = array.size();
  ends_.push_back(size() + count);
  parts_.push_back({std::move(array), count});
}

void TokenStream::append_unmapped(TokenArray array, std::filesystem::path file) {
  append(std::move(array));
  parts_.back().array.bytes = {};
  parts_.back().unmapped_file = std::move(file);
}

std::vector<int64_t> TokenStream::array_sizes() const {
  std::vector<int64_t> sizes(parts_.size());
  std::ranges::transform(parts_, sizes.begin(), &Part::size);
  return sizes;
}

void TokenStream::read(int64_t start, std::span<int64_t> tokens, int64_t vocabulary) const {
  while (!tokens.empty()) {
    const auto index = std::ranges::upper_bound(ends_, start) - ends_.begin();
    const Part& holder = parts_.at(index);
    const TokenArray& array = holder.array;
    const int64_t first = start - (ends_[index] - holder.size);
    const std::span part = tokens.first(std::min(std::ssize(tokens), holder.size - first));
    widener_for(array)(holder.unmapped_file.empty() ? array.bytes.view : holder.map().view, first, part);
    const auto stray =
        std::ranges::find_if(part, [&](int64_t token) { return token < 0 || token >= vocabulary; });
    if (stray != part.end()) {
      const bool could_fit = *stray >= 0 && *stray < kMostVocabulary;
      throw UsageError(
          fmt::format("{} has the token {} at position {}, outside the vocabulary of {} (0 to {}). {}",
                      array.source, *stray, first + (stray - part.begin()), vocabulary, vocabulary - 1,
                      could_fit ? "Set the tokenizer's size with the data's option vocabulary=N."
                                : "Check that the file holds token ids."));
    }
    start += std::ssize(part);
    tokens = tokens.subspan(part.size());
  }
}

TokenStream::Survey TokenStream::survey(int64_t vocabulary) const {
  // Changing any of these changes the hashes of stored runs' data.
  constexpr int64_t kMostReadWhole = int64_t{1} << 24U;
  constexpr int64_t kBlockTokens = 8192;
  constexpr int64_t kSampledBlocks = 256;

  Survey found{.hash = {}, .is_complete = size() <= kMostReadWhole};
  const int64_t blocks = found.is_complete ? (size() + kBlockTokens - 1) / kBlockTokens : kSampledBlocks;
  Sha256 hash;
  hash.add(fmt::format("{}\n", size()));
  std::vector<int64_t> tokens;
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t start =
        found.is_complete ? block * kBlockTokens : block * (size() - kBlockTokens) / (blocks - 1);
    tokens.resize(std::min(kBlockTokens, size() - start));
    read(start, tokens, vocabulary);
    found.largest = std::max(found.largest, std::ranges::max(tokens));
    const std::vector<uint32_t> narrow(tokens.begin(), tokens.end());
    hash.add(narrow.data(), narrow.size() * sizeof(uint32_t));
  }
  found.hash = hash.hex();
  return found;
}

int64_t likely_vocabulary(int64_t largest, bool saw_every_token) {
  constexpr int64_t kNearGpt2 = 50000;
  constexpr int64_t kMargin = 256;
  if (largest >= kNearGpt2 && largest < kGpt2Vocabulary) return kGpt2Vocabulary;
  // A sample may have missed the rarest ids.
  return saw_every_token ? largest + 1 : (largest / kMargin + 1) * kMargin;
}

}  // namespace locogym::datasets
