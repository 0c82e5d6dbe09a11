#include "locogym/codecs.hpp"

#include <numeric>

#include "locogym/fast_path.hpp"
#include "tests/support/tensors.hpp"

namespace locogym::test {
namespace {

template <class Work>
auto plainly(Work work) {
  const PlainPathGuard guard;
  return work();
}

at::Tensor round_trip(const Codec& codec, const at::Tensor& values, uint64_t seed = 0) {
  Random random({seed});
  at::Tensor decoded = at::zeros_like(values);
  codec.add_decoded(codec.encode(values, random), decoded, 1);
  return decoded;
}

at::Tensor bytes(const std::vector<uint8_t>& values) { return at::tensor(values, at::kByte); }

TEST(Bits, PackLowestFirst) {
  EXPECT_TRUE(close(pack_bits(bytes({1, 2, 3, 0, 3}), 2), bytes({0b00111001, 0b11})));
  EXPECT_TRUE(close(pack_bits(at::tensor({0xABC, 0x123, 0x4}), 12), bytes({0xBC, 0x3A, 0x12, 0x04, 0x00})));
}

TEST(Bits, RoundTripAtEveryWidthOnBothPaths) {
  Random random({1});
  for (int bits = 1; bits <= 32; ++bits) {
    for (const int64_t count : {0, 1, 7, 64, 65, 331}) {
      const at::Tensor codes = at::randint(int64_t{1} << bits, {count}, random.generator(), at::kLong);
      const at::Tensor packed = pack_bits(bits <= 8 ? codes.to(at::kByte) : codes, bits);
      EXPECT_TRUE(close(packed, plainly([&] { return pack_bits(codes, bits); })))
          << bits << " bits, " << count;
      EXPECT_TRUE(close(unpack_bits(packed, bits, count), codes));
      EXPECT_TRUE(close(plainly([&] { return unpack_bits(packed, bits, count); }), codes));
    }
  }
}

TEST(TopKIndices, TiesGoToTheLowestIndex) {
  const at::Tensor rows =
      at::tensor({1.F, -3.F, 2.F, 3.F, -2.F, 2.F, 0.F, 0.F, 0.F, 0.F, 0.F, -0.F}).view({2, 6});
  EXPECT_TRUE(close(top_k_indices(rows, 3), at::tensor({1, 2, 3, 0, 1, 2}, at::kLong).view({2, 3})));
}

TEST(TopKIndices, MatchAStableSort) {
  Random random({2});
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t length = 1 + random.below(trial % 2 == 0 ? 40 : 5000);
    const int64_t k = 1 + random.below(trial % 3 == 0 ? length : (length + 49) / 50);
    at::Tensor rows = random.normal({3, length});
    if (trial % 5 == 0) rows = rows.round();                       // many ties
    if (trial % 7 == 0) rows = rows * (rows.abs() > 2.5) * 1e-40;  // mostly zeros, and denormal
    const at::Tensor expected =
        std::get<0>(rows.abs().argsort(/*stable=*/true, 1, /*descending=*/true).narrow(1, 0, k).sort(1));
    ASSERT_TRUE(close(top_k_indices(rows, k), expected)) << "trial " << trial;
    ASSERT_TRUE(close(plainly([&] { return top_k_indices(rows, k); }), expected)) << "trial " << trial;
  }
}

TEST(TwoBit, WorkedByHand) {
  // Mean 1 and deviation 4, so the step is 6: the codes are 1, 2, 2, 2, 3.
  const at::Tensor values = at::tensor({-5.F, -1.F, 3.F, 3.F, 5.F});
  EXPECT_TRUE(
      close(round_trip(TwoBit({5}), values), at::tensor({-5.F, 5.F / 3, 5.F / 3, 5.F / 3, 5.F}), 1e-6));
  EXPECT_TRUE(close(round_trip(TwoBit({5}, TwoBit::Levels::uniform), values),
                    at::tensor({-5.F, 1.F, 1.F, 1.F, 7.F}), 1e-6));
  EXPECT_TRUE(close(round_trip(TwoBit({1, 0, 2}), at::tensor({3.F, 8.F, 8.F})), at::tensor({3.F, 8.F, 8.F})));
}

TEST(TwoBit, EitherPathReadsTheOthersMessage) {
  Random random({8});
  for (int trial = 0; trial < 60; ++trial) {
    std::vector<int64_t> sizes(1 + random.below(5));
    for (int64_t& size : sizes) size = random.below(trial % 2 == 0 ? 6 : 300);
    const TwoBit codec(sizes, trial % 3 == 0 ? TwoBit::Levels::uniform : TwoBit::Levels::centroid);
    const at::Tensor values = random.normal({std::accumulate(sizes.begin(), sizes.end(), int64_t{0})}) + 3;
    const at::Tensor message = codec.encode(values, random);
    const at::Tensor plain_message = plainly([&] { return codec.encode(values, random); });
    ASSERT_EQ(plain_message.numel(), message.numel());
    const at::Tensor difference = at::zeros_like(values);
    codec.add_decoded(plain_message, difference, 2);
    plainly([&] { codec.add_decoded(message, difference, -2); });
    ASSERT_TRUE(close(difference, at::zeros_like(values), 1e-5)) << "trial " << trial;
  }
}

TEST(Random, DrawsTheSameValuesOnThePlainPath) {
  for (const int64_t count : {0, 1, 4096, 10'000}) {
    EXPECT_TRUE(close(plainly([&] { return Random({9}).uniform({count, 2}, at::kCPU); }),
                      Random({9}).uniform({count, 2})));
  }
}

TEST(E3m0, RoundsToTheNearestLevel) {
  const at::Tensor values = at::tensor({-64.F, 47.F, 49.F, 0.4F, 0.6F, -1.6F, 0.F, 5.F});
  EXPECT_TRUE(close(round_trip(E3m0(), values), at::tensor({-64.F, 32.F, 64.F, 0.F, 1.F, -2.F, 0.F, 4.F})));
}

TEST(Qsgd, IsUnbiased) {
  constexpr int kTrials = 4000;
  const at::Tensor values = Random({3}).normal({50});
  const Qsgd codec(2, 16);
  at::Tensor sum = at::zeros_like(values);
  for (uint64_t trial = 0; trial < kTrials; ++trial) sum += round_trip(codec, values, trial);
  // A level is under 3, so one draw deviates by under 1.5; this is four deviations of the mean.
  EXPECT_TRUE(close(sum / kTrials, values, 4 * 1.5 / std::sqrt(kTrials)));
  EXPECT_FALSE(close(round_trip(codec, values), values, 0.3));
}

TEST(Sign, SlicesAreEncodedAsOneByOne) {
  Random random({21});
  for (int trial = 0; trial < 60; ++trial) {
    const Sign codec(static_cast<Sign::Zeros>(trial % 3));
    const at::Tensor values = random.normal({random.below(300)}).mul_(8).round_();
    const int64_t count = 1 + random.below(50);
    const int64_t length = 8 * (values.numel() / 8 / count + 1);
    Random together({1});
    Random in_turn({1});
    const JoinedPieces messages = codec.encode_slices(values, length, count, together);
    ASSERT_EQ(messages.count(), count);
    for (int64_t i = 0; i < count; ++i) {
      const at::Tensor slice = values.slice(0, i * length, (i + 1) * length);
      ASSERT_TRUE(close(messages.piece(i), plainly([&] { return codec.encode(slice, in_turn); }))) << trial;
    }
    EXPECT_EQ(together.bits(), in_turn.bits());
  }
}

TEST(Sign, ManyMessagesAddUpToTheirSigns) {
  Random random({22});
  const Sign codec(Sign::Zeros::keep);
  for (const auto& [count, length] : {std::pair{1, 5}, {127, 8}, {128, 13}, {300, 70}, {3, 0}}) {
    const at::Tensor votes = random.normal({count, length}).mul_(8).round_();
    votes.slice(1, 0, 1).fill_(1);  // as many as a count must hold
    std::vector<at::Tensor> messages;
    for (const at::Tensor& row : votes.unbind()) messages.push_back(codec.encode(row, random));
    const auto sum = [&, length = length] {
      return codec.sum_of_decoded(JoinedPieces::of(messages), length);
    };
    EXPECT_TRUE(close(sum(), votes.sign().sum(0)));
    EXPECT_TRUE(close(plainly(sum), votes.sign().sum(0)));
  }
  EXPECT_THAT(
      error_of([&] { static_cast<void>(codec.sum_of_decoded(JoinedPieces::of({bytes({1, 2, 3})}), 8)); }),
      mentions("has 3 bytes, not 1"));
}

TEST(Sign, SpendsASecondBitOnlyOnZeros) {
  Random random({4});
  const at::Tensor values = at::tensor({2.F, -1.F, 0.F, 1e-30F, -0.F, -7.F, 1.F, 1.F, -1.F});
  EXPECT_TRUE(close(round_trip(Sign(Sign::Zeros::keep), values), values.sign()));
  EXPECT_EQ(Sign(Sign::Zeros::keep).encode(values, random).numel(), 4);
  EXPECT_EQ(Sign(Sign::Zeros::keep).encode(values + 0.5, random).numel(), 2);
  EXPECT_EQ(Sign(Sign::Zeros::coin).encode(values, random).numel(), 2);
  const at::Tensor coins = round_trip(Sign(Sign::Zeros::coin), at::zeros({10'000}));
  EXPECT_TRUE(close(coins.abs(), at::ones({10'000})));
  EXPECT_LT(std::abs(coins.mean().item<double>()), 0.04);
}

TEST(Codecs, FastAndPlainPathsAgree) {
  const std::vector<int64_t> sizes{1, 0, 67, 700};
  const at::Tensor values = Random({5}).normal({768});
  const auto two_bit = [](std::vector<int64_t> kept) { return std::make_unique<TwoBit>(std::move(kept)); };
  const std::vector<std::shared_ptr<Codec>> codecs{
      std::make_shared<TwoBit>(sizes),
      std::make_shared<Qsgd>(7, 100),
      std::make_shared<Qsgd>(3, 7),
      std::make_shared<Qsgd>(100, 9999),
      std::make_shared<E3m0>(),
      std::make_shared<Sign>(Sign::Zeros::keep),
      std::make_shared<TopK>(TopK::per_tensor(sizes, 0.1)),
      std::make_shared<TopK>(std::vector<TopK::Chunks>{{0, 2, 4, 4, 0}, {8, 4, 190, 9, 12}}, two_bit)};
  for (const auto& codec : codecs) {
    EXPECT_TRUE(close(round_trip(*codec, values), plainly([&] { return round_trip(*codec, values); }), 1e-6));
    EXPECT_TRUE(close(round_trip(*codec, at::zeros({768})), at::zeros({768})));
  }
}

TEST(TopK, AveragesMessagesAlikeOnBothPaths) {
  const auto two_bit = [](std::vector<int64_t> kept) { return std::make_unique<TwoBit>(std::move(kept)); };
  // Out of order, and with half a byte of indices left over.
  const TopK codec({{0, 3, 50, 7, 12}, {150, 2, 4, 4, 0}, {158, 1, 30, 20, 5}}, two_bit);
  Random random({10});
  std::vector<at::Tensor> sent;
  for (const at::Tensor& values : random.normal({3, 188}).unbind()) {
    EXPECT_TRUE(close(codec.select(values), plainly([&] { return codec.select(values); })));
    sent.push_back(codec.encode(values, random));
  }
  for (const auto mean : {&TopK::decode_mean_of_all, &TopK::decode_mean_of_senders}) {
    const auto decoded = [&] {
      const at::Tensor values = at::ones({188});
      (codec.*mean)(at::stack(sent), values);
      return values;
    };
    EXPECT_TRUE(close(decoded(), plainly(decoded), 1e-6));
  }
}

std::vector<Parameter> parameters_shaped(const std::vector<std::vector<int64_t>>& shapes) {
  std::vector<Parameter> parameters(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) parameters[i].value = at::zeros(shapes[i]);
  return parameters;
}

TEST(Tiling, OrdersTilesAndTransformsByHand) {
  const Tiling tiling(parameters_shaped({{2, 4}}), 2);
  const at::Tensor flat = at::arange(8, at::kFloat);
  EXPECT_TRUE(close(tiling.to_tiled(flat), at::tensor({0.F, 1.F, 4.F, 5.F, 2.F, 3.F, 6.F, 7.F})));
  const at::Tensor coefficients = at::ones({8});
  tiling.add_dct(flat, 2, coefficients, 0.5);
  EXPECT_TRUE(close(coefficients, at::tensor({5.F, -1.F, -4.F, 0.F, 9.F, -1.F, -4.F, 0.F}) * 2 + 0.5, 1e-5));
}

TEST(Tiling, InvertsOnBothPathsWhetherSparseOrNot) {
  const Tiling tiling(parameters_shaped({{}, {0, 3}, {67}, {96, 128}, {8, 3, 3, 3}}), 64);
  const at::Tensor dense = Random({6}).normal({1 + 67 + 96 * 128 + 216});
  EXPECT_TRUE(close(tiling.from_tiled(tiling.to_tiled(dense)), dense));
  for (const at::Tensor& coefficients : {dense, dense * (dense > 2)}) {
    const auto there_and_back = [&] {
      const at::Tensor flat = at::empty_like(dense);
      const at::Tensor back = at::zeros_like(dense);
      tiling.inverse_dct(coefficients, flat);
      tiling.add_dct(flat, 1, back, 1);
      EXPECT_TRUE(close(back, coefficients, 1e-5));
      return flat;
    };
    EXPECT_TRUE(close(there_and_back(), plainly(there_and_back), 1e-5));
  }
}

TEST(Orthonormalise, MatchesQrAndZeroesDependentRowsAtAnyScale) {
  const at::Tensor rows = Random({7}).normal({30, 45});
  const auto [q, r] = at::linalg_qr(rows.t());
  const at::Tensor expected = (q * r.diagonal().sign()).t();
  const at::Tensor with_dependent = at::cat(
      {rows.slice(0, 0, 20), (rows[3] - 2 * rows[17]).unsqueeze(0), at::zeros({1, 45}), rows.slice(0, 20)});
  for (const double scale : {1.0, 1e-30, 1e30}) {
    const auto check = [&] {
      const at::Tensor result = with_dependent * scale;
      const at::Tensor kept = orthonormalise_rows(result);
      EXPECT_TRUE(close(result.index({kept}), expected, 1e-4));
      EXPECT_TRUE(close(result.slice(0, 20, 22), at::zeros({2, 45})));
    };
    check();
    plainly(check);
  }
}

// Plain QR gives a zero row the first unused axis, and takes that from the rows after it.
TEST(Orthonormalise, ADependentRowTakesNoDirectionFromLaterOnes) {
  const at::Tensor given =
      at::tensor({0.F, 0.F, 0.F, 2.F, 0.F, 0.F, -4.F, 0.F, 0.F, 1.F, -3.F, 0.F}).view({4, 3});
  const auto check = [&] {
    const at::Tensor rows = given.clone();
    EXPECT_TRUE(close(orthonormalise_rows(rows).to(at::kInt), at::tensor({0, 1, 0, 1})));
    EXPECT_TRUE(close(rows.flatten(),
                      at::tensor({0.F, 0.F, 0.F, 1.F, 0.F, 0.F, 0.F, 0.F, 0.F, 0.F, -1.F, 0.F}), 1e-6));
  };
  check();
  plainly(check);
}

}  // namespace
}  // namespace locogym::test
