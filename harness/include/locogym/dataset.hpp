#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "locogym/options.hpp"
#include "locogym/plugin.hpp"

namespace locogym {

// What a model must know of the data. Tokens have a vocabulary; labelled inputs have classes.
struct DataShape {
  int64_t vocabulary = 0;
  int64_t classes = 0;
  std::vector<int64_t> input{};  // one labelled input, such as [channels, height, width]
};

// What a token model asks of the data.
struct SampleShape {
  int64_t context = 0;    // tokens a sample
  int64_t documents = 0;  // if not 0, cut the corpus into this many equal documents
};

struct Batch {
  at::Tensor inputs;       // tokens: int64 [batch, context]; otherwise fp32 [batch, input...]
  at::Tensor targets;      // tokens: int64 [batch, context]; otherwise int64 [batch]
  at::Tensor documents{};  // int64 [batch], if the model asked for documents
};

// Numbered samples. All nodes call one object at once, so it must not change.
class Samples {
 public:
  virtual ~Samples() = default;
  [[nodiscard]] virtual int64_t size() const = 0;
  // CPU tensors, a row for each index.
  [[nodiscard]] virtual Batch batch(std::span<const int64_t> indices) const = 0;
};

struct Domain {
  std::string name;
  int64_t samples = 0;  // at least 1
};

// A second base for Samples that come from several domains, such as the sources of a text. --sharding can
// deal whole domains to the nodes, and each domain of the validation set gets a loss of its own.
class InDomains {
 public:
  virtual ~InDomains() = default;
  // Samples are numbered domain by domain, in this order. Names differ.
  [[nodiscard]] virtual std::vector<Domain> domains() const = 0;
};

// Empty if they have none.
inline std::vector<Domain> domains_of(const Samples& samples) {
  const auto* divided = dynamic_cast<const InDomains*>(&samples);
  return divided != nullptr ? divided->domains() : std::vector<Domain>();
}

enum class Split : uint8_t { train, validation };

class Dataset {
 public:
  virtual ~Dataset() = default;
  [[nodiscard]] virtual DataShape shape() const = 0;
  // Identifies the content, not its path: runs with different hashes are never compared.
  [[nodiscard]] virtual std::string content_hash() const = 0;
  // Throws UsageError if the split cannot give one sample. The data set outlives the result.
  [[nodiscard]] virtual std::unique_ptr<Samples> samples(Split split, const SampleShape& shape) const = 0;
};

}  // namespace locogym
