#include "harness/toolkit/codecs/two_bit_blocks.hpp"

#include <ATen/ATen.h>

#include "locogym/codecs/bits.hpp"
#include "locogym/device.hpp"

namespace locogym {
namespace {

constexpr int64_t kValuesABlock = 64;
constexpr int64_t kBytesABlock = packed_size(kValuesABlock, 2);

}  // namespace

TwoBitBlocks::TwoBitBlocks(std::vector<int64_t> sizes, TwoBit::Levels levels, at::Device device)
    : sizes_(std::move(sizes)), first_blocks_{0}, levels_(levels) {
  std::vector<int64_t> counts;
  for (const int64_t size : sizes_) {
    counts.push_back((size + kValuesABlock - 1) / kValuesABlock);
    first_blocks_.push_back(first_blocks_.back() + counts.back());
  }
  block_counts_ = upload(at::tensor(counts, at::kLong), device);
  owners_ = at::repeat_interleave(block_counts_, /*output_size=*/std::optional(first_blocks_.back()));
}

// [blocks, block]: the parts, each followed by zeros.
at::Tensor TwoBitBlocks::in_blocks(const std::vector<at::Tensor>& parts, int64_t block) const {
  const at::Tensor zeros = at::zeros({block}, parts.front().options());
  std::vector<at::Tensor> filled;
  for (const at::Tensor& part : parts) {
    filled.push_back(part);
    if (part.numel() % block != 0) filled.push_back(zeros.narrow(0, 0, block - part.numel() % block));
  }
  return at::cat(filled).view({first_blocks_.back(), block});
}

// [tensors]
at::Tensor TwoBitBlocks::sums(const at::Tensor& blocks) const {
  return at::segment_reduce(blocks.sum(1), "sum", block_counts_, {}, {}, 0, /*unsafe=*/true);
}

// [blocks, 1]
at::Tensor TwoBitBlocks::for_each_block(const at::Tensor& of_tensors) const {
  return of_tensors.index_select(0, owners_).unsqueeze(1);
}

at::Tensor TwoBitBlocks::encode(const at::Tensor& values) const {
  std::vector<int64_t> ends;  // in blocks' order
  ends.reserve(sizes_.size());
  for (size_t i = 0; i < sizes_.size(); ++i) ends.push_back(first_blocks_[i] * kValuesABlock + sizes_[i]);
  const at::Tensor both =
      upload(at::stack({at::tensor(sizes_, at::kLong), at::tensor(ends, at::kLong)}), values.device());
  const at::Tensor starts =
      at::arange(0, first_blocks_.back() * kValuesABlock, kValuesABlock, both.options());
  const at::Tensor is_filler =
      at::arange(kValuesABlock, both.options()) >= for_each_block(both[1]) - starts.unsqueeze(1);

  const at::Tensor centred = in_blocks(values.split_with_sizes(sizes_), kValuesABlock);
  const at::Tensor centre = sums(centred) / both[0];
  centred.sub_(for_each_block(centre)).masked_fill_(is_filler, 0);
  at::Tensor step = (sums(centred.square()) / (both[0] - 1)).sqrt() * 1.5;
  step = at::where((step > 0) & (step < INFINITY), step, 1);
  constexpr int kNoCode = 4;  // its two bits are zero
  const at::Tensor codes = (centred / for_each_block(step))
                               .add_(2)
                               .round_()
                               .clamp_(0, 3)
                               .nan_to_num_()
                               .to(at::kByte)
                               .masked_fill_(is_filler, kNoCode);

  std::vector<at::Tensor> columns{centre};
  if (levels_ == TwoBit::Levels::uniform) columns.push_back(step);
  for (int code = 0; code < 4 && levels_ == TwoBit::Levels::centroid; ++code) {
    const at::Tensor members = codes.eq(code).to(at::kFloat);
    const at::Tensor count = sums(members).clamp_min_(1);
    columns.push_back(sums(members.mul_(centred)).div_(count));
  }
  const at::Tensor headers = at::stack(columns, 1).view(at::kByte);
  const at::Tensor packed = pack_bits(codes.bitwise_and_(3).flatten(), 2);
  std::vector<at::Tensor> parts;
  for (int64_t i = 0; i < std::ssize(sizes_); ++i) {
    parts.push_back(headers[i]);
    parts.push_back(packed.narrow(0, first_blocks_[i] * kBytesABlock, packed_size(sizes_[i], 2)));
  }
  return at::cat(parts);
}

void TwoBitBlocks::add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const {
  const int64_t header_values = levels_ == TwoBit::Levels::uniform ? 2 : 5;
  MessageReader reader(message);
  std::vector<at::Tensor> headers;
  std::vector<at::Tensor> packed;
  for (const int64_t size : sizes_) {
    headers.push_back(reader.take(header_values * int64_t{sizeof(float)}));
    packed.push_back(reader.take(packed_size(size, 2)));
  }
  const at::Tensor header = at::stack(headers).view(at::kFloat);
  at::Tensor offsets = header.slice(1, 1);
  if (levels_ == TwoBit::Levels::uniform) offsets = offsets * at::arange(-2, 2, values.options());
  const at::Tensor levels = (header.narrow(1, 0, 1) + offsets).mul_(scale).flatten();

  // Each value's place among the levels of all tensors.
  at::Tensor places = in_blocks(packed, kBytesABlock)
                          .unsqueeze(2)
                          .bitwise_right_shift(at::arange(0, 8, 2, message.options()));
  places = places.bitwise_and_(3).to(at::kInt).add_(owners_.view({-1, 1, 1}), 4);
  const at::Tensor decoded = levels.index_select(0, places.flatten());
  std::vector<at::Tensor> addends;
  addends.reserve(sizes_.size());
  for (size_t i = 0; i < sizes_.size(); ++i)
    addends.push_back(decoded.narrow(0, first_blocks_[i] * kValuesABlock, sizes_[i]));
  at::_foreach_add_(values.split_with_sizes(sizes_), addends);
}

}  // namespace locogym
