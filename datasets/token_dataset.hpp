#pragma once

#include <memory>
#include <optional>
#include <string>

#include "datasets/reading/listing.hpp"
#include "datasets/reading/token_stream.hpp"
#include "locogym/dataset.hpp"

namespace locogym::datasets {

struct TokenCorpus {
  std::string source;  // opens messages
  TokenStream training;
  std::optional<TokenStream> validation{};  // without one, it is the last tenth of `training`
  int64_t vocabulary = 0;
  std::string hash{};
  std::string_view unit = "tokens";
  // If not empty, they tile each stream. Without `validation`, each of the first has its own last tenth.
  std::vector<Stretch> training_domains{};
  std::vector<Stretch> validation_domains{};
};

// Samples are windows of `context` inputs, each with the next token as its target, laid end to end. With a
// `permutation_seed`, tokens are relabelled by a random permutation of the vocabulary.
std::unique_ptr<Dataset> token_dataset(TokenCorpus corpus, std::optional<uint64_t> permutation_seed);

}  // namespace locogym::datasets
