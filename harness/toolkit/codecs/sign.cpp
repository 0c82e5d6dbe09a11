#include <ATen/ATen.h>

#include <algorithm>
#include <array>

#include "harness/toolkit/float_kernels.hpp"
#include "harness/toolkit/kernels/kernels.hpp"
#include "locogym/codecs/bits.hpp"
#include "locogym/codecs/quantisers.hpp"
#include "locogym/device.hpp"
#include "locogym/fast_path.hpp"

namespace locogym {
namespace {

// Which values are positive, and which are zero, as packed bits.
std::pair<at::Tensor, at::Tensor> sign_planes(const at::Tensor& values) {
  if (!suits_float_kernels(values)) return {pack_bits(values > 0, 1), pack_bits(values == 0, 1)};
  const at::Tensor positive = at::empty({packed_size(values.numel(), 1)}, at::kByte);
  const at::Tensor zero = at::empty_like(positive);
  LOCOGYM_DISPATCH(cpu, pack_signs)(values.const_data_ptr<float>(), values.numel(),
                                    positive.data_ptr<uint8_t>(), zero.data_ptr<uint8_t>());
  return {positive, zero};
}

// Byte i of entry b is bit i of b, so that one addition counts eight votes.
constexpr std::array<uint64_t, 256> kSpreadBits = [] {
  std::array<uint64_t, 256> table{};
  for (uint64_t byte = 0; byte < 256; ++byte) {
    for (unsigned bit = 0; bit < 8; ++bit) table[byte] |= (byte >> bit & 1U) << (8 * bit);
  }
  return table;
}();

// Adds, for each value, 2 for every message of [first, end) that has it positive and 1 where it is zero. At
// most 127 messages fit a byte's count.
void count_signs(const JoinedPieces& messages, int64_t first, int64_t end, std::span<uint64_t> counts) {
  const auto* bytes = messages.values.const_data_ptr<uint8_t>();
  const int64_t plane = std::ssize(counts);
  for (int64_t message = first; message < end; ++message) {
    const uint8_t* positive = bytes + messages.starts[message];
    const int64_t size = messages.starts[message + 1] - messages.starts[message];
    TORCH_CHECK(size == plane || size == 2 * plane, "a message of signs has ", size, " bytes, not ", plane,
                " or twice that");
    for (int64_t i = 0; i < plane; ++i) counts[i] += 2 * kSpreadBits[positive[i]];
    for (int64_t i = 0; i < size - plane; ++i) counts[i] += kSpreadBits[positive[plane + i]];
  }
}

}  // namespace

// The first plane of bits marks the positive values. A second, if any, marks the zeros.
at::Tensor Sign::encode(const at::Tensor& values, Random& random) const {
  auto [positive, zero] = sign_planes(values);
  if (zeros_ == Zeros::keep) return zero.any().item<bool>() ? at::cat({positive, zero}) : positive;
  if (zeros_ == Zeros::plus) return positive.bitwise_or_(zero);
  const at::Tensor coins = upload(random.uniform(zero.sizes()).mul_(256).to(at::kByte), values.device());
  return positive.bitwise_or_(zero & coins);
}

void Sign::add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const {
  const auto one = static_cast<float>(scale);
  MessageReader reader(message);
  const at::Tensor positive = reader.take(packed_size(values.numel(), 1));
  if (reader.rest().numel() == 0) {
    add_levels(values, positive, 1, at::tensor({-one, one}));
    return;
  }
  // In two passes that each add zero to the rest, so that no value is moved and then moved back.
  add_levels(values, positive, 1, at::tensor({0.0F, one}));
  add_levels(values, positive | reader.rest(), 1, at::tensor({-one, 0.0F}));
}

JoinedPieces Sign::encode_slices(const at::Tensor& values, int64_t length, int64_t count,
                                 Random& random) const {
  TORCH_CHECK(length % 8 == 0 && count > 0 && length * count >= values.numel(), count, " slices of ", length,
              " values do not hold ", values.numel(), " in whole bytes");
  if (!suits_float_kernels(values)) {
    std::vector<at::Tensor> messages(count);
    for (int64_t i = 0; i < count; ++i)
      messages[i] = encode(values.slice(0, i * length, (i + 1) * length), random);
    return JoinedPieces::of(messages);
  }
  const auto [positives, zeros] = sign_planes(values);
  const int64_t plane = positives.numel();
  const auto* positive = positives.const_data_ptr<uint8_t>();
  const auto* zero = zeros.const_data_ptr<uint8_t>();
  const at::Tensor joined = at::empty({2 * plane}, at::kByte);
  auto* const bytes = joined.data_ptr<uint8_t>();
  std::vector<int64_t> starts(count + 1);
  std::vector<float> coins(zeros_ == Zeros::coin ? length / 8 : 0);
  uint8_t* next = bytes;
  for (int64_t slice = 0; slice < count; starts[++slice] = next - bytes) {
    const int64_t first = std::min(plane, slice * length / 8);
    const int64_t size = std::min(length / 8, plane - first);
    if (zeros_ == Zeros::coin) random.fill_uniform({coins.data(), static_cast<size_t>(size)});
    for (int64_t i = 0; i < size; ++i) {
      const uint8_t made_positive = zeros_ == Zeros::coin   ? static_cast<uint8_t>(coins[i] * 256)
                                    : zeros_ == Zeros::plus ? 0xFF
                                                            : 0;
      *next++ = positive[first + i] | (zero[first + i] & made_positive);
    }
    if (zeros_ == Zeros::keep && std::any_of(zero + first, zero + first + size, std::identity()))
      next = std::copy_n(zero + first, size, next);
  }
  return {joined.narrow(0, 0, next - bytes), std::move(starts)};
}

at::Tensor Sign::sum_of_decoded(const JoinedPieces& messages, int64_t length) const {
  at::Tensor sum = at::zeros({length}, messages.values.options().dtype(at::kFloat));
  if (!takes_fast_path(sum) || !messages.values.is_contiguous()) {
    for (const at::Tensor& message : messages.pieces()) add_decoded(message, sum, 1);
    return sum;
  }
  constexpr int64_t kTogether = 127;
  for (int64_t first = 0; first < messages.count() && length > 0; first += kTogether) {
    const int64_t end = std::min(messages.count(), first + kTogether);
    std::vector<uint64_t> counts(packed_size(length, 1));
    count_signs(messages, first, end, counts);
    sum.add_(at::from_blob(counts.data(), {length}, at::kByte));
  }
  return sum.sub_(messages.count());
}

}  // namespace locogym
