// On a CPU a tensor takes a few loops, since small ones would spend their time in calling ATen. Only the sums
// are ATen's, whose order fixes the bits.

#include <ATen/ATen.h>

#include <array>
#include <cmath>
#include <cstring>

#include "harness/toolkit/codecs/two_bit_blocks.hpp"
#include "harness/toolkit/kernels/kernels.hpp"
#include "locogym/codecs/bits.hpp"
#include "locogym/codecs/quantisers.hpp"
#include "locogym/fast_path.hpp"

namespace locogym {
namespace {

// The centre, and then the step or the four offsets.
using TwoBitHead = std::array<float, 5>;

int64_t head_bytes(TwoBit::Levels levels) { return levels == TwoBit::Levels::uniform ? 8 : 20; }

int64_t message_bytes(const std::vector<int64_t>& sizes, TwoBit::Levels levels) {
  int64_t bytes = 0;
  for (const int64_t size : sizes) bytes += head_bytes(levels) + packed_size(size, 2);
  return bytes;
}

bool suits_two_bit_loops(const at::Tensor& values) {
  return takes_fast_path(values) && values.dim() == 1 && values.scalar_type() == at::kFloat;
}

// Writes one tensor's part of a message.
void encode_two_bits(const at::Tensor& x, TwoBit::Levels levels, uint8_t* message) {
  const int64_t count = x.numel();
  const auto* values = x.const_data_ptr<float>();
  const at::Tensor terms = at::empty({count}, at::kFloat);
  auto* term = terms.data_ptr<float>();
  const auto centre = x.mean().item<float>();
  for (int64_t i = 0; i < count; ++i) term[i] = (values[i] - centre) * (values[i] - centre);
  float step = terms.sum().div_(count - 1).sqrt_().item<float>() * 1.5F;
  if (!std::isfinite(step) || step == 0) step = 1;

  const at::Tensor codes = at::empty({count}, at::kByte);
  auto* code = codes.data_ptr<uint8_t>();
  LOCOGYM_DISPATCH(cpu, two_bit_codes)(values, count, centre, step, code);
  TwoBitHead head{centre, step};
  for (int wanted = 0; wanted < 4 && levels == TwoBit::Levels::centroid; ++wanted) {
    const int64_t members = LOCOGYM_DISPATCH(cpu, centre_members)(values, code, count, wanted, centre, term);
    constexpr int64_t kExactInFloat = 1 << 24;
    const auto divisor = members <= kExactInFloat ? static_cast<float>(members)
                                                  : codes.eq(wanted).to(at::kFloat).sum().item<float>();
    head[1 + wanted] = terms.sum().item<float>() / std::max(divisor, 1.0F);
  }
  std::memcpy(message, head.data(), head_bytes(levels));
  const at::Tensor packed = pack_bits(codes, 2);
  std::memcpy(message + head_bytes(levels), packed.const_data_ptr(), packed.nbytes());
}

}  // namespace

TwoBit::TwoBit(std::vector<int64_t> sizes, Levels levels) : sizes_(std::move(sizes)), levels_(levels) {
  std::erase(sizes_, 0);
}

at::Tensor TwoBit::encode(const at::Tensor& values, Random& /*random*/) const {
  if (sizes_.empty()) return join_bytes({values.narrow(0, 0, 0)});
  if (!suits_two_bit_loops(values)) return TwoBitBlocks(sizes_, levels_, values.device()).encode(values);
  at::Tensor message = at::empty({message_bytes(sizes_, levels_)}, at::kByte);
  auto* next = message.data_ptr<uint8_t>();
  for (const at::Tensor& x : values.contiguous().split_with_sizes(sizes_)) {
    encode_two_bits(x, levels_, next);
    next += head_bytes(levels_) + packed_size(x.numel(), 2);
  }
  return message;
}

void TwoBit::add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const {
  if (sizes_.empty()) return;
  if (!suits_two_bit_loops(values) || !values.is_contiguous() || !message.is_contiguous()) {
    TwoBitBlocks(sizes_, levels_, values.device()).add_decoded(message, values, scale);
    return;
  }
  TORCH_CHECK(message.is_cpu() && message.numel() >= message_bytes(sizes_, levels_) &&
                  values.numel() == c10::sum_integers(sizes_),
              "this two-bit codec takes ", message_bytes(sizes_, levels_), " bytes to ",
              c10::sum_integers(sizes_), " values, not ", message.numel(), " to ", values.numel());
  const auto* next = message.const_data_ptr<uint8_t>();
  auto* value = values.data_ptr<float>();
  for (const int64_t size : sizes_) {
    TwoBitHead head{};
    std::memcpy(head.data(), next, head_bytes(levels_));
    next += head_bytes(levels_);
    std::array<float, 4> levels{};
    for (int code = 0; code < 4; ++code) {
      const float offset =
          levels_ == Levels::uniform ? head[1] * static_cast<float>(code - 2) : head[1 + code];
      levels[code] = (head[0] + offset) * static_cast<float>(scale);
    }
    LOCOGYM_DISPATCH(cpu, add_two_bit_levels)(value, size, next, levels.data());
    value += size;
    next += packed_size(size, 2);
  }
}

TwoBit TwoBit::repeated(int64_t times) const {
  std::vector<int64_t> sizes;
  for (int64_t i = 0; i < times; ++i) sizes.insert(sizes.end(), sizes_.begin(), sizes_.end());
  return TwoBit(std::move(sizes), levels_);
}

}  // namespace locogym
