#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "locogym/codecs/codec.hpp"

namespace locogym {

// The indices of each row's k largest magnitudes: int64 [rows, k], ascending. Ties go to the lowest.
at::Tensor top_k_indices(const at::Tensor& rows, int64_t k);

// Sends the largest magnitudes of each chunk of its input, as packed indices and then values.
class TopK final : public Codec {
 public:
  // Equal chunks that follow one another, as the tiles of one tensor do.
  struct Chunks {
    int64_t offset;
    int64_t count;
    int64_t length;
    int64_t keep;    // of each
    int index_bits;  // 0 is allowed where a chunk is kept whole
  };
  // Builds the codec for the kept values, from how many each Chunks keeps.
  using ValueCodec = std::function<std::unique_ptr<Codec>(std::vector<int64_t> sizes)>;

  struct Kept {
    at::Tensor positions;  // int64, in the input, each once
    at::Tensor values;
  };

  // Without a value codec, values travel as fp32.
  explicit TopK(std::vector<Chunks> chunks, const ValueCodec& value_codec = {});

  // Keeps max(1, ⌊ratio·n⌋) of each tensor's n values, at 8 bytes each.
  static TopK per_tensor(const std::vector<int64_t>& sizes, double ratio);

  [[nodiscard]] at::Tensor select(const at::Tensor& values) const;  // the positions to keep
  [[nodiscard]] Kept decode(const at::Tensor& message) const;

  [[nodiscard]] at::Tensor encode(const at::Tensor& values, Random& random) const override;
  void add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const override;

  // As decode_mean, but each position is divided by the number of messages that hold it.
  void decode_mean_of_senders(const at::Tensor& messages, const at::Tensor& values) const;

 private:
  // A stretch of the kept values whose indices have one width.
  struct Stretch {
    int index_bits;
    int64_t count;
  };

  [[nodiscard]] at::Tensor select_plainly(const at::Tensor& values) const;
  [[nodiscard]] const at::Tensor& bases_on(at::Device device) const;

  std::vector<Chunks> chunks_;
  std::vector<Stretch> stretches_;
  std::shared_ptr<const Codec> value_codec_;
  mutable at::Tensor bases_;  // for each kept value, the position that its index counts from
};

}  // namespace locogym
