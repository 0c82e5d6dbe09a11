// The random streams and codecs of the public headers. python/locogym/codecs.py checks the arguments.

#include <ATen/ATen.h>

#include "harness/engine/streams.hpp"
#include "harness/host/extension/bindings.hpp"
#include "harness/toolkit/channel.hpp"
#include "locogym/codecs.hpp"

namespace locogym {
namespace {

using Shape = std::vector<int64_t>;

// Enough of a channel for power_iteration, whose calls are all means in place.
class AveragingChannel final : public Channel {
 public:
  explicit AveragingChannel(py::function average) : average_(std::move(average)) {}

  std::shared_ptr<Ticket> issue(Request request) override {
    TORCH_CHECK(request.in_place && request.signature.reduce == Reduce::mean, "it can only average in place");
    average_(request.inputs.front());
    return std::make_shared<Ticket>();
  }
  Reply wait(Ticket& /*ticket*/) override { return {}; }
  Answer ask(const Question& /*question*/) override { throw std::logic_error("it has no clock"); }

 private:
  py::function average_;
};

// From each matrix and its qt, to its qt, pt and independent.
std::vector<std::array<at::Tensor, 3>> iterate(const std::vector<std::pair<at::Tensor, at::Tensor>>& given,
                                               const std::vector<at::Tensor>& whole,
                                               const std::optional<py::function>& average) {
  std::vector<LowRank> entries;
  entries.reserve(given.size());
  for (const auto& [matrix, qt] : given) entries.push_back({matrix, qt});
  if (average) {
    power_iteration({std::make_shared<AveragingChannel>(*average), Group::world(1), 0}, entries, whole);
  } else {
    for (LowRank& entry : entries) power_iteration(entry);
  }
  std::vector<std::array<at::Tensor, 3>> factors;
  factors.reserve(entries.size());
  for (const LowRank& entry : entries) factors.push_back({entry.qt, entry.pt, entry.independent});
  return factors;
}

void bind_random(py::module_& module) {
  py::class_<Random>(module, "Random")
      .def("bits", &Random::bits)
      .def("number", [](Random& random) { return random.uniform(); })
      .def("skip", &Random::skip)
      .def("below", &Random::below)
      .def("uniform", [](Random& random, const Shape& shape,
                         at::Device device) { return random.uniform(shape, device); })
      .def("normal", [](Random& random, const Shape& shape) { return random.normal(shape); })
      .def("permutation", &Random::permutation)
      .def("generator", &Random::generator);
  module.def("private_stream", private_stream);
  module.def("shared_stream", shared_stream);
}

// A codec that Python owns too.
class BorrowedCodec final : public Codec {
 public:
  explicit BorrowedCodec(std::shared_ptr<Codec> codec) : codec_(std::move(codec)) {}

  [[nodiscard]] at::Tensor encode(const at::Tensor& values, Random& random) const override {
    return codec_->encode(values, random);
  }
  void add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const override {
    codec_->add_decoded(message, values, scale);
  }

 private:
  std::shared_ptr<Codec> codec_;
};

TopK top_k_of(const std::vector<std::tuple<int64_t, int64_t, int64_t, int64_t, int>>& given,
              const std::optional<py::function>& value_codec) {
  std::vector<TopK::Chunks> chunks;
  chunks.reserve(given.size());
  for (const auto& fields : given) chunks.push_back(std::make_from_tuple<TopK::Chunks>(fields));
  if (!value_codec) return TopK(chunks);
  return TopK(chunks, [&](const Shape& sizes) {
    return std::make_unique<BorrowedCodec>((*value_codec)(sizes).cast<std::shared_ptr<Codec>>());
  });
}

template <class Kind>
py::class_<Kind, Codec, std::shared_ptr<Kind>> codec_class(py::module_& module, const char* name) {
  return {module, name};
}

void bind_codecs(py::module_& module) {
  py::class_<Codec, std::shared_ptr<Codec>>(module, "Codec")
      .def("encode", &Codec::encode)
      .def("add_decoded", &Codec::add_decoded);
  module.def("decode_mean", decode_mean);
  codec_class<TwoBit>(module, "TwoBit").def(py::init([](const Shape& sizes, int levels) {
    return TwoBit(sizes, static_cast<TwoBit::Levels>(levels));
  }));
  codec_class<Qsgd>(module, "Qsgd").def(py::init<int, int64_t>());
  codec_class<E3m0>(module, "E3m0").def(py::init<>());
  codec_class<Sign>(module, "Sign")
      .def(py::init([](int zeros) { return Sign(static_cast<Sign::Zeros>(zeros)); }))
      .def("encode_slices",
           [](const Sign& sign, const at::Tensor& values, int64_t length, int64_t count, Random& random) {
             return sign.encode_slices(values, length, count, random).pieces();
           })
      .def("sum_of_decoded", [](const Sign& sign, const std::vector<at::Tensor>& messages, int64_t length) {
        return sign.sum_of_decoded(JoinedPieces::of(messages), length);
      });
  codec_class<TopK>(module, "TopK")
      .def(py::init(&top_k_of))
      .def(py::init(&TopK::per_tensor))
      .def("select", &TopK::select)
      .def("decode",
           [](const TopK& codec, const at::Tensor& message) {
             const TopK::Kept kept = codec.decode(message);
             return std::pair(kept.positions, kept.values);
           })
      .def("decode_mean_of_all", &TopK::decode_mean_of_all)
      .def("decode_mean_of_senders", &TopK::decode_mean_of_senders);
}

void bind_tiling(py::module_& module) {
  py::class_<Tiling>(module, "Tiling")
      .def(py::init([](const std::vector<Shape>& shapes, int64_t chunk) {
        std::vector<Parameter> parameters(shapes.size());
        for (size_t i = 0; i < shapes.size(); ++i) parameters[i].value = at::empty(shapes[i], at::kMeta);
        return Tiling(parameters, chunk);
      }))
      .def("grids",
           [](const Tiling& tiling) {
             std::vector<Shape> grids;
             for (const Tiling::Grid& grid : tiling.grids())
               grids.push_back({grid.offset, grid.rows, grid.columns, grid.height, grid.width});
             return grids;
           })
      .def("to_tiled", &Tiling::to_tiled)
      .def("from_tiled", &Tiling::from_tiled)
      .def("add_dct", &Tiling::add_dct)
      .def("inverse_dct", &Tiling::inverse_dct);
}

}  // namespace

void bind_toolkit(py::module_& module) {
  bind_random(module);
  bind_codecs(module);
  bind_tiling(module);
  module.def("pack_bits", pack_bits);
  module.def("unpack_bits", unpack_bits);
  module.def("add_levels",
             [](const at::Tensor& values, const at::Tensor& packed, int bits, const at::Tensor& levels,
                const std::optional<at::Tensor>& scales, int64_t bucket) {
               add_levels(values, packed, bits, levels, scales.value_or(at::Tensor()), bucket);
             });
  module.def("join_bytes", join_bytes);
  module.def("top_k_indices", top_k_indices);
  module.def("orthonormalise_rows", orthonormalise_rows);
  module.def("power_iteration", iterate);
}

}  // namespace locogym
