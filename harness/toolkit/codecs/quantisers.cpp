#include "locogym/codecs/quantisers.hpp"

#include <ATen/ATen.h>

#include <bit>
#include <cmath>

#include "harness/toolkit/float_kernels.hpp"
#include "harness/toolkit/kernels/kernels.hpp"
#include "locogym/codecs/bits.hpp"

namespace locogym {
namespace {

constexpr int64_t kE3m0Bucket = 256;

int64_t bucket_count(int64_t count, int64_t bucket) { return (count + bucket - 1) / bucket; }

// [buckets, bucket], the last filled up with zeros.
at::Tensor in_buckets(const at::Tensor& values, int64_t bucket) {
  bucket = std::clamp<int64_t>(values.numel(), 1, bucket);
  const int64_t buckets = bucket_count(values.numel(), bucket);
  const int64_t missing = buckets * bucket - values.numel();
  return (missing == 0 ? values : at::constant_pad_nd(values, {0, missing})).reshape({buckets, bucket});
}

// ⌊a + u⌋ rounds a up with the chance of its fraction, on either side of zero. `factors` has one a bucket.
at::Tensor stochastic_codes(const at::Tensor& buckets, const at::Tensor& factors, int levels,
                            Random& random) {
  const at::Tensor noise = random.uniform(buckets.sizes(), buckets.device());
  if (!suits_float_kernels(buckets))
    return noise.addcmul_(buckets, factors).floor_().add_(levels).clamp_(0, 2 * levels).to(at::kByte);
  at::Tensor codes = at::empty(buckets.sizes(), at::kByte);
  const auto round = LOCOGYM_DISPATCH(cpu, round_at_random);
  const auto* values = buckets.const_data_ptr<float>();
  const auto* draws = noise.const_data_ptr<float>();
  const auto* factor = factors.const_data_ptr<float>();
  auto* code = codes.data_ptr<uint8_t>();
  for (int64_t at = 0, length = buckets.size(1), end = buckets.numel(); at < end; at += length)
    round(values + at, draws + at, length, *factor++, levels, code + at);
  return codes;
}

// Decodes a message of one scale a bucket followed by the codes.
void add_bucketed(const at::Tensor& message, const at::Tensor& values, int bits, int64_t bucket,
                  const std::vector<float>& levels) {
  MessageReader reader(message);
  const at::Tensor scales = reader.take(bucket_count(values.numel(), bucket), at::kFloat);
  add_levels(values, reader.rest(), bits, at::tensor(levels), scales, bucket);
}

}  // namespace

Qsgd::Qsgd(int levels, int64_t bucket)
    : levels_(levels), bucket_(bucket), bits_(static_cast<int>(std::bit_width(2U * levels))) {
  TORCH_CHECK(levels >= 1 && levels <= 127 && bucket >= 1,
              "Qsgd takes 1 to 127 levels and a bucket of 1 or more");
}

at::Tensor Qsgd::encode(const at::Tensor& values, Random& random) const {
  const at::Tensor buckets = in_buckets(values, bucket_);
  const at::Tensor norms = at::linalg_vector_norm(buckets, 2, 1, /*keepdim=*/true);
  const at::Tensor codes =
      stochastic_codes(buckets, at::where(norms > 0, levels_ / norms, 0), levels_, random);
  return join_bytes({norms, pack_bits(codes.flatten().narrow(0, 0, values.numel()), bits_)});
}

void Qsgd::add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const {
  std::vector<float> levels(size_t{1} << static_cast<unsigned>(bits_));
  for (int code = 0; code <= 2 * levels_; ++code)
    levels[code] = static_cast<float>(scale * (code - levels_) / levels_);
  add_bucketed(message, values, bits_, bucket_, levels);
}

at::Tensor E3m0::encode(const at::Tensor& values, Random& /*random*/) const {
  const at::Tensor buckets = in_buckets(values, kE3m0Bucket);
  const at::Tensor magnitudes = buckets.abs();
  const at::Tensor largest = magnitudes.amax(1, /*keepdim=*/true);
  magnitudes.div_(at::where(largest > 0, largest, 1));
  // A code counts the midpoints between levels that the magnitude exceeds. Its high bit is the sign.
  const at::Tensor codes = buckets.clone().lt_(0).mul_(8);
  for (int level = 1; level < 8; ++level) {
    codes.add_(magnitudes.clone().gt_(level == 1 ? 1.0 / 128 : std::ldexp(0.75, level - 7)));
  }
  return join_bytes({largest, pack_bits(codes.to(at::kByte).flatten().narrow(0, 0, values.numel()), 4)});
}

void E3m0::add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const {
  std::vector<float> levels(16);
  for (int level = 1; level < 8; ++level) {
    levels[level] = static_cast<float>(std::ldexp(scale, level - 7));
    levels[level + 8] = -levels[level];
  }
  add_bucketed(message, values, 4, kE3m0Bucket, levels);
}

}  // namespace locogym
