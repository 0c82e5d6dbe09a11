#include "datasets/reading/token_width.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <set>

#include "datasets/reading/bytes.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {
namespace {

constexpr size_t kWidest = 8;

// Evenly spaced blocks of what follows any leading zeros. Tokens of every width stay aligned.
std::string sample_of(std::string_view bytes) {
  constexpr size_t kBlocks = 8;
  constexpr size_t kBlockBytes = 4096;
  bytes.remove_prefix(std::min(bytes.find_first_not_of('\0'), bytes.size()) / kWidest * kWidest);
  if (bytes.size() <= kBlocks * kBlockBytes) return std::string(bytes);
  const size_t stride = bytes.size() / kBlocks / kWidest * kWidest;
  std::string sample;
  for (size_t block = 0; block < kBlocks; ++block) sample += bytes.substr(block * stride, kBlockBytes);
  return sample;
}

// Without zeros, which are padding in every type.
template <class T>
std::vector<T> values_in(std::string_view sample) {
  std::vector<T> values(sample.size() / sizeof(T));
  for (size_t i = 0; i < values.size(); ++i) values[i] = little_endian_at<T>(sample, i * sizeof(T));
  std::erase(values, T{0});
  return values;
}

template <class T, class Predicate>
double share_of(const std::vector<T>& values, Predicate predicate) {
  return static_cast<double>(std::ranges::count_if(values, predicate)) /
         static_cast<double>(std::max<size_t>(values.size(), 1));
}

// Whether they are ids, or the small negative numbers that mark padding.
template <class T>
bool are_ids(const std::vector<T>& values) {
  return values.size() >= 4 && share_of(values, [](T id) { return id >= -256 && id < (1 << 24); }) == 1;
}

// Two 16-bit tokens below 256 also make a plausible id, but one whose halves are alike.
bool are_32_bit_ids(std::string_view sample) {
  const auto ids = values_in<int32_t>(sample);
  return are_ids(ids) &&
         share_of(ids, [](int32_t id) { return id < (1 << 16) || (id & 0xFF00) != 0; }) >= 0.9;
}

template <class T>
bool are_floats(std::string_view sample) {
  const auto values = values_in<T>(sample);
  return values.size() >= 8 &&
         share_of(values, [](T value) { return std::abs(value) > 1e-8 && std::abs(value) < 0x1p24; }) >= 0.99;
}

// The sample as 16-bit values. Real ones have a low byte that takes any value, and a high byte that favours
// small ones; two 8-bit tokens are alike.
class BytePairs {
 public:
  explicit BytePairs(std::string_view sample) : pairs_(values_in<uint16_t>(sample)) {
    for (const uint16_t pair : pairs_) {
      most_low_ = std::max(most_low_, low(pair));
      most_high_ = std::max(most_high_, high(pair));
    }
  }

  [[nodiscard]] size_t size() const { return pairs_.size(); }
  [[nodiscard]] bool high_bytes_are_rare() const {
    return share_of(pairs_, [](uint16_t pair) { return high(pair) != 0; }) < 0.25;
  }
  // Ids above 255 would have low bytes up to 255.
  [[nodiscard]] bool all_bytes_are_small() const {
    return std::max(most_low_, most_high_) < 128 && has_distinct(12);
  }
  // More often than chance allows, and not just in one marker that starts each row of even length.
  [[nodiscard]] bool low_bytes_reach_higher() const {
    std::set<int> values;
    size_t count = 0;
    for (const uint16_t pair : pairs_) {
      if (low(pair) <= most_high_) continue;
      values.insert(low(pair));
      ++count;
    }
    return values.size() > 1 && count >= std::clamp<size_t>(size() / 20, 8, 24);
  }
  [[nodiscard]] bool has_distinct(size_t count) const {
    std::set<uint16_t> seen;
    return std::ranges::any_of(pairs_,
                               [&](uint16_t pair) { return seen.insert(pair), seen.size() >= count; });
  }
  // As float16 or bfloat16, none is tiny, while real tokens have small ids among them.
  [[nodiscard]] bool are_half_floats() const {
    const auto is_ordinary = [](uint16_t pair) { return pair % 0x8000 >= 0x1400 && pair % 0x8000 < 0x7C00; };
    return share_of(pairs_, is_ordinary) >= 0.99 && has_distinct(32);
  }

  // A two-sample χ² test, which asks for a large difference as well as a certain one. Neighbouring values
  // share a bin, so that bytes that count up are alike; pairs of equal bytes may be padding of either width.
  [[nodiscard]] bool bytes_differ() const {
    constexpr int kBinWidth = 4;
    std::array<std::array<double, 2>, 256 / kBinWidth> bins{};
    double bytes = 0;
    for (const uint16_t pair : pairs_) {
      if (low(pair) == high(pair)) continue;
      ++bins[low(pair) / kBinWidth][0];
      ++bins[high(pair) / kBinWidth][1];
      bytes += 2;
    }
    double excess = 0;
    double used_bins = 0;
    for (const auto& [lows, highs] : bins) {
      if (lows + highs == 0) continue;
      excess += (lows - highs) * (lows - highs) / (lows + highs) - 1;
      ++used_bins;
    }
    return excess > 0.08 * bytes && excess > 4 * std::sqrt(2 * used_bins);
  }

 private:
  static int low(uint16_t pair) { return pair % 256; }
  static int high(uint16_t pair) { return pair / 256; }

  std::vector<uint16_t> pairs_;
  int most_low_ = 0;
  int most_high_ = 0;
};

struct Finding {
  int width;  // 0 if no format reads it
  bool is_certain;
  std::string_view seems;
  std::string_view remedy;
};

std::optional<Finding> examine(std::string_view sample) {
  constexpr size_t kPairsToBeAlike = 512;
  constexpr std::string_view kConvert =
      "Save the ids as little-endian integers, with .astype('<i4') and numpy.save";
  constexpr Finding kBytes{1, false, "8-bit tokens", "Give format=uint8"};
  constexpr Finding kPairs{2, false, "16-bit tokens", "Give format=uint16"};
  if (are_ids(values_in<int64_t>(sample))) return {{8, true, "64-bit tokens", "Give format=int64"}};
  if (are_32_bit_ids(sample)) return {{4, false, "32-bit tokens", "Give format=uint32 or format=int32"}};

  const BytePairs pairs(sample);
  if (pairs.size() == 0) return std::nullopt;
  if (pairs.bytes_differ() && (are_floats<float>(sample) || are_floats<double>(sample)))
    return {{0, true, "floating-point numbers", kConvert}};

  std::string reversed(sample.substr(0, sample.size() / kWidest * kWidest));
  std::ranges::reverse(reversed);
  const BytePairs swapped(reversed);
  if (are_32_bit_ids(reversed) || (swapped.high_bytes_are_rare() && swapped.has_distinct(4)))
    return {{0, true, "big-endian integers", kConvert}};

  if (pairs.high_bytes_are_rare()) return {{2, true, kPairs.seems, kPairs.remedy}};
  if (pairs.all_bytes_are_small()) return kBytes;
  if (pairs.bytes_differ() && pairs.are_half_floats()) return {{0, false, "16-bit floats", kConvert}};
  if (swapped.low_bytes_reach_higher() && swapped.has_distinct(32))
    return {{0, false, "big-endian integers", kConvert}};
  if (pairs.low_bytes_reach_higher() || pairs.bytes_differ()) return kPairs;
  return pairs.size() >= kPairsToBeAlike ? std::optional(kBytes) : std::nullopt;
}

}  // namespace

bool BareTokens::judge(std::string_view sample, const std::string& source) {
  const std::optional<Finding> found = examine(sample);
  if (!found) return false;
  if (found->width == type().width) return is_confirmed_ = true;
  // Odd enough data in a narrow type can look like anything, so there the user has the last word.
  const bool could_be_right = !found->is_certain && type().width <= 2;
  if (!given_) {
    throw UsageError(fmt::format("{} has no header, and seems to hold {}, where uint16 is the default. {}{}.",
                                 source, found->seems, found->remedy,
                                 could_be_right ? "; format=uint16 overrules this" : ""));
  }
  const std::string doubt = fmt::format("{} seems to hold {}, which format={} misreads. {}", source,
                                        found->seems, given_->name, found->remedy);
  if (!could_be_right) throw UsageError(doubt + ", or save it as .npy, which states its type.");
  if (!warning_) warning_ = "warning: " + doubt + ", unless you are sure.";
  return true;
}

void BareTokens::inspect(std::string_view bytes, const std::string& source) {
  // Among thousands of shorter files, chance alone would make one look wrong.
  constexpr size_t kBytesToJudgeAlone = 256;
  const std::string sample = sample_of(bytes);
  const auto telling_bytes = sample.size() - std::ranges::count(sample, '\0');
  if (telling_bytes == 0 || (telling_bytes >= kBytesToJudgeAlone && judge(sample, source))) return;
  if (undecided_.empty()) first_undecided_ = source;
  undecided_ += sample;
  undecided_.resize((undecided_.size() + kWidest - 1) / kWidest * kWidest);
}

std::optional<std::string> BareTokens::conclude() {
  if (undecided_.empty() || judge(sample_of(undecided_), first_undecided_) || is_confirmed_ || given_)
    return warning_;
  throw UsageError(first_undecided_ +
                   " has no header, and too few tokens to tell their width. Give their type, such as "
                   "format=uint8 or format=uint16, or save it as .npy.");
}

}  // namespace locogym::datasets
