#include "locogym/codecs/top_k.hpp"

#include <ATen/ATen.h>

#include <algorithm>

#include "harness/toolkit/codecs/plain_bits.hpp"
#include "harness/toolkit/float_kernels.hpp"
#include "harness/toolkit/kernels/kernels.hpp"
#include "locogym/codecs/bits.hpp"
#include "locogym/codecs/quantisers.hpp"
#include "locogym/device.hpp"
#include "locogym/fast_path.hpp"

namespace locogym {
namespace {

bool suits_top_k_kernel(const at::Tensor& values, int64_t length) {
  return suits_float_kernels(values) && length < INT32_MAX;
}

// Writes `count` × k indices, each counted from its own row's start, plus `row_step` × its row, plus `first`.
void run_top_k_kernel(const float* rows, int64_t count, int64_t length, int64_t k, int64_t first,
                      int64_t row_step, int64_t* indices) {
  const at::Tensor scratch = at::empty({2 * (length + cpu::kTopKPadding)}, at::kFloat);
  for (int64_t row = 0; row < count; ++row) {
    LOCOGYM_DISPATCH(cpu, top_k)(rows + row * length, length, k, first + row * row_step, indices + row * k,
                                 scratch.data_ptr<float>());
  }
}

// For flat fp32 values: int64 keys, all different, which are larger for a larger magnitude and then for an
// earlier place. The bits of magnitudes are ordered as the magnitudes are.
at::Tensor magnitude_keys(const at::Tensor& values) {
  const at::Tensor keys = at::arange(values.numel() - 1, -1, -1, values.options().dtype(at::kLong));
  at::Tensor high_halves = keys.view(at::kInt).slice(0, 1, {}, 2);
  at::bitwise_and_out(high_halves, values.view(at::kInt), INT32_MAX);
  return keys;
}

// [rows, k], in any order
at::Tensor largest_of_rows(const at::Tensor& keys, int64_t k) {
  return std::get<1>(keys.topk(k, 1, /*largest=*/true, /*sorted=*/false));
}

at::Tensor ascending(const at::Tensor& rows) { return std::get<0>(rows.sort(-1)); }

// values[positions] += scale × addends, for positions that are all different.
void add_at(const at::Tensor& values, const at::Tensor& positions, const at::Tensor& addends, double scale) {
  if (!takes_fast_path(values) || !values.is_contiguous()) {
    values.index_add_(0, positions, addends, scale);
    return;
  }
  auto* target = values.data_ptr<float>();
  const auto* position = positions.const_data_ptr<int64_t>();
  const auto* addend = addends.const_data_ptr<float>();
  const int64_t size = values.numel();
  for (int64_t i = 0, count = positions.numel(); i < count; ++i) {
    TORCH_CHECK(position[i] < size, "a top-k message holds position ", position[i], ", beyond ", size,
                " values");
    target[position[i]] += static_cast<float>(scale) * addend[i];
  }
}

}  // namespace

at::Tensor top_k_indices(const at::Tensor& rows, int64_t k) {
  TORCH_CHECK(rows.dim() == 2 && k >= 1 && k <= rows.size(1), "cannot keep ", k, " of each row of ",
              rows.sizes());
  if (!suits_top_k_kernel(rows, rows.size(1))) {
    if (rows.scalar_type() == at::kFloat && rows.numel() > 0)
      return ascending(largest_of_rows(magnitude_keys(rows.flatten()).view(rows.sizes()), k));
    const at::Tensor by_magnitude = rows.abs().argsort(/*stable=*/true, /*dim=*/1, /*descending=*/true);
    return ascending(by_magnitude.narrow(1, 0, k));
  }
  at::Tensor indices = at::empty({rows.size(0), k}, at::kLong);
  run_top_k_kernel(rows.const_data_ptr<float>(), rows.size(0), rows.size(1), k, 0, 0,
                   indices.data_ptr<int64_t>());
  return indices;
}

TopK::TopK(std::vector<Chunks> chunks, const ValueCodec& value_codec) : chunks_(std::move(chunks)) {
  std::ranges::stable_sort(chunks_, {}, &Chunks::index_bits);
  std::vector<int64_t> bases;
  std::vector<int64_t> kept;
  for (const Chunks& part : chunks_) {
    const bool without_indices = part.index_bits == 0 && part.keep == part.length;
    TORCH_CHECK(part.keep >= 1 && part.keep <= part.length && part.index_bits >= 0 && part.index_bits <= 32 &&
                    (without_indices || part.length <= int64_t{1} << part.index_bits),
                "cannot keep ", part.keep, " of ", part.length, " values with indices of ", part.index_bits,
                " bits");
    for (int64_t chunk = 0; chunk < part.count; ++chunk) {
      for (int64_t i = 0; i < part.keep; ++i)
        bases.push_back(part.offset + chunk * part.length + (without_indices ? i : 0));
    }
    kept.push_back(part.count * part.keep);
    if (stretches_.empty() || stretches_.back().index_bits != part.index_bits)
      stretches_.push_back({part.index_bits, 0});
    stretches_.back().count += kept.back();
  }
  bases_ = at::tensor(bases, at::kLong);
  if (value_codec) value_codec_ = value_codec(kept);
}

TopK TopK::per_tensor(const std::vector<int64_t>& sizes, double ratio) {
  std::vector<Chunks> chunks;
  int64_t offset = 0;
  for (const int64_t size : sizes) {
    const auto keep = std::max<int64_t>(1, static_cast<int64_t>(ratio * static_cast<double>(size)));
    if (size > 0) chunks.push_back({offset, 1, size, keep, 32});
    offset += size;
  }
  return TopK(std::move(chunks));
}

const at::Tensor& TopK::bases_on(at::Device device) const {
  if (bases_.device() != device) bases_ = upload(bases_, device);
  return bases_;
}

at::Tensor TopK::select(const at::Tensor& values) const {
  for (const Chunks& part : chunks_)
    TORCH_CHECK(part.offset + part.count * part.length <= values.numel(), "this top-k is for a longer input");
  const auto suits_kernel = [&](const Chunks& part) { return suits_top_k_kernel(values, part.length); };
  if (!std::ranges::all_of(chunks_, suits_kernel)) return select_plainly(values);
  at::Tensor positions = at::empty({bases_.numel()}, values.options().dtype(at::kLong));
  int64_t filled = 0;
  for (const Chunks& part : chunks_) {
    run_top_k_kernel(values.const_data_ptr<float>() + part.offset, part.count, part.length, part.keep,
                     part.offset, part.length, positions.data_ptr<int64_t>() + filled);
    filled += part.count * part.keep;
  }
  return positions;
}

at::Tensor TopK::select_plainly(const at::Tensor& values) const {
  const auto overlap_or_descend = [](const Chunks& a, const Chunks& b) {
    return a.offset + a.count * a.length > b.offset;
  };
  const bool one_sort_serves = std::ranges::adjacent_find(chunks_, overlap_or_descend) == chunks_.end();
  at::Tensor keys = magnitude_keys(values.to(at::kFloat));
  const at::Tensor zero = at::zeros({1}, keys.options());
  std::vector<at::Tensor> indices;
  for (const Chunks& part : chunks_) {
    if (part.index_bits == 0 && part.keep == part.length) {
      indices.push_back(zero.expand({part.count * part.length}));
      continue;
    }
    const at::Tensor largest = largest_of_rows(
        keys.narrow(0, part.offset, part.count * part.length).view({part.count, part.length}), part.keep);
    indices.push_back((one_sort_serves ? largest : ascending(largest)).flatten());
  }
  keys.reset();
  const at::Tensor positions = at::cat(std::exchange(indices, {})).add_(bases_on(values.device()));
  return one_sort_serves ? ascending(positions) : positions;
}

at::Tensor TopK::encode(const at::Tensor& values, Random& random) const {
  const at::Tensor positions = select(values);
  const at::Tensor indices = positions - bases_on(values.device());
  std::vector<at::Tensor> parts;
  int64_t start = 0;
  for (const Stretch& stretch : stretches_) {
    if (stretch.index_bits > 0)
      parts.push_back(pack_bits(indices.narrow(0, start, stretch.count), stretch.index_bits));
    start += stretch.count;
  }
  const at::Tensor kept = values.index_select(0, positions);
  parts.push_back(value_codec_ ? value_codec_->encode(kept, random) : kept);
  return join_bytes(parts);
}

TopK::Kept TopK::decode(const at::Tensor& message) const {
  MessageReader reader(message);
  const at::Tensor positions = bases_on(message.device()).clone();
  int64_t start = 0;
  for (const auto& [bits, count] : stretches_) {
    if (bits > 0)
      positions.narrow(0, start, count).add_(unpack_bits(reader.take(packed_size(count, bits)), bits, count));
    start += count;
  }
  if (!value_codec_) return {positions, reader.take(positions.numel(), at::kFloat)};
  const at::Tensor values = at::zeros(positions.sizes(), message.options().dtype(at::kFloat));
  value_codec_->add_decoded(reader.rest(), values, 1);
  return {positions, values};
}

void TopK::add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const {
  const Kept kept = decode(message);
  add_at(values, kept.positions, kept.values, scale);
}

// Two-bit values take many operations to decode, so off the fast path all messages share them.
std::vector<TopK::Kept> TopK::decode_each(const at::Tensor& messages) const {
  std::vector<Kept> decoded;
  const auto* two_bit = dynamic_cast<const TwoBit*>(value_codec_.get());
  if (two_bit == nullptr || takes_fast_path(messages)) {
    for (const at::Tensor& message : messages.unbind()) decoded.push_back(decode(message));
    return decoded;
  }
  const at::Tensor positions =
      bases_on(messages.device()).expand({messages.size(0), -1}).clone(at::MemoryFormat::Contiguous);
  int64_t start = 0;
  int64_t read = 0;
  for (const auto& [bits, count] : stretches_) {
    const at::Tensor packed = messages.narrow(1, read, packed_size(count, bits));
    if (bits > 0) positions.narrow(1, start, count).add_(unpack_plainly(packed, bits, count, at::kLong));
    start += count;
    read += packed.size(1);
  }
  const at::Tensor values = at::zeros(positions.sizes(), messages.options().dtype(at::kFloat));
  two_bit->repeated(messages.size(0)).add_decoded(messages.slice(1, read).flatten(), values.view({-1}), 1);
  for (int64_t i = 0; i < messages.size(0); ++i) decoded.push_back({positions[i], values[i]});
  return decoded;
}

void TopK::decode_mean_of_all(const at::Tensor& messages, const at::Tensor& values) const {
  if (takes_fast_path(messages)) {
    decode_mean(*this, messages, values);
    return;
  }
  values.zero_();
  for (const Kept& kept : decode_each(messages)) add_at(values, kept.positions, kept.values, 1);
  values.div_(messages.size(0));
}

void TopK::decode_mean_of_senders(const at::Tensor& messages, const at::Tensor& values) const {
  const std::vector<Kept> decoded = decode_each(messages);
  std::vector<at::Tensor> held;
  held.reserve(decoded.size());
  for (const Kept& kept : decoded) held.push_back(kept.positions);
  const at::Tensor positions = at::cat(held);

  // `values` first counts the senders, which saves a second tensor of its size.
  values.zero_();
  const at::Tensor ones = at::ones({bases_.numel()}, values.options());
  for (const Kept& kept : decoded) add_at(values, kept.positions, ones, 1);
  const at::Tensor senders = values.index_select(0, positions);
  values.scatter_(0, positions, 0);
  for (const Kept& kept : decoded) add_at(values, kept.positions, kept.values, 1);
  // A position that repeats is given the same value each time.
  values.scatter_(0, positions, values.index_select(0, positions) / senders);
}

}  // namespace locogym
