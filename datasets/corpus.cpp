#include "datasets/corpus.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "datasets/downloading/hub.hpp"
#include "datasets/reading/token_files.hpp"
#include "datasets/token_dataset.hpp"
#include "harness/base/text.hpp"
#include "locogym/hash.hpp"

namespace locogym::datasets {
namespace {

// A corpus of one stream keeps that stream's hash.
void add_to_hash(TokenCorpus& corpus, const std::string& hash) {
  corpus.hash = corpus.hash.empty() ? hash : Sha256().add(corpus.hash).add(hash).hex();
}

// Each is named by its path from the folder that all share.
std::vector<Stretch> domains_of_files(const std::vector<DataFile>& files, const std::vector<int64_t>& sizes) {
  std::string folder = files.front().path;
  for (const DataFile& file : files)
    folder.erase(std::ranges::mismatch(folder, file.path.native()).in1, folder.end());
  const size_t shared = folder.rfind('/') + 1;  // 0 if there is none
  std::vector<Stretch> domains;
  domains.reserve(files.size());
  for (size_t i = 0; i < files.size(); ++i)
    domains.push_back({printable(files[i].path.string().substr(shared)), sizes[i]});
  return domains;
}

// Sizes are of each file.
OpenedFiles open_corpus(TokenCorpus corpus, const Listing& listing, const CorpusRequest& request,
                        const std::vector<int64_t>& training_sizes,
                        const std::vector<int64_t>& validation_sizes) {
  if (request.has_file_domains) {
    corpus.training_domains = domains_of_files(listing.training, training_sizes);
    if (corpus.validation) corpus.validation_domains = domains_of_files(listing.validation, validation_sizes);
  }
  // A file's name is no part of the content, but a field's value is.
  for (const auto* domains : {&corpus.training_domains, &corpus.validation_domains}) {
    for (const auto& [name, size] : *domains)
      add_to_hash(corpus, fmt::format("{} {}", size, request.has_file_domains ? "" : name));
  }
  OpenedFiles opened{.dataset = nullptr, .listing = listing, .tail = std::nullopt, .source = request.source};
  if (!corpus.validation) opened.tailed_domains = std::ssize(corpus.training_domains);
  if (!corpus.validation && corpus.training_domains.empty())
    opened.tail = Tail::after(start_of_last_tenth(corpus.training.size()), training_sizes);
  opened.dataset = token_dataset(std::move(corpus), request.permutation_seed);
  return opened;
}

// A model's table may have more rows than its tokenizer has ids.
int64_t vocabulary_for(int64_t of_tokenizer, const CorpusRequest& request) {
  if (request.vocabulary.value_or(of_tokenizer) >= of_tokenizer)
    return request.vocabulary.value_or(of_tokenizer);
  throw UsageError(fmt::format("{}: vocabulary={} is less than its tokenizer's {}; raise it, or leave it out",
                               request.source, *request.vocabulary, of_tokenizer));
}

}  // namespace

OpenedText open_text(Listing listing, const CorpusRequest& request) {
  TokenCorpus corpus{
      .source = request.source, .training = {}, .unit = request.reading.tokenizer ? "tokens" : "bytes"};
  bool has_records = false;
  std::string unparsed_json;
  const auto read = [&](const std::vector<DataFile>& files, TokenStream& stream,
                        std::vector<Stretch>& domains) {
    Texts texts = read_texts(files, request.reading);
    if (texts.tokens.size() == 0)
      throw UsageError(named(files.front().path) + " is empty; give a file or folder with text in it");
    add_to_hash(corpus, texts.hash);
    corpus.vocabulary = vocabulary_for(texts.vocabulary, request);
    stream = std::move(texts.tokens);
    domains = std::move(texts.domains);
    has_records |= texts.has_records;
    if (unparsed_json.empty()) unparsed_json = texts.unparsed_json;
    return texts.sizes;
  };
  const std::vector<int64_t> training = read(listing.training, corpus.training, corpus.training_domains);
  std::vector<int64_t> validation;
  if (!listing.validation.empty())
    validation = read(listing.validation, corpus.validation.emplace(), corpus.validation_domains);
  if (!unparsed_json.empty()) {
    listing.notes.push_back(fmt::format(
        "'{}' is not JSON Lines, so it is read as plain text, brackets and all, as is any like it.",
        unparsed_json));
  }
  return {open_corpus(std::move(corpus), listing, request, training, validation), has_records};
}

OpenedFiles open_token_files(Listing listing, std::optional<TokenType> bare_type,
                             const CorpusRequest& request) {
  BareTokens bare(bare_type);
  TokenCorpus corpus{.source = request.source, .training = open_tokens(listing.training, bare)};
  if (!listing.validation.empty()) corpus.validation = open_tokens(listing.validation, bare);
  if (const auto warning = bare.conclude()) listing.notes.push_back(*warning);
  std::optional<int64_t> vocabulary = request.vocabulary;
  if (request.reading.tokenizer) {
    vocabulary = vocabulary_for(vocabulary_of_tokenizer(*request.reading.tokenizer), request);
    listing.notes.push_back(
        fmt::format("These are tokens already, and are taken to be those of the tokenizer '{}'.",
                    request.reading.tokenizer->string()));
  }

  int64_t largest = 0;
  bool saw_every_token = true;
  const auto survey = [&](const TokenStream& stream) {
    const TokenStream::Survey found = stream.survey(vocabulary.value_or(TokenStream::kMostVocabulary));
    add_to_hash(corpus, found.hash);
    largest = std::max(largest, found.largest);
    saw_every_token &= found.is_complete;
    return stream.array_sizes();
  };
  const std::vector<int64_t> training = survey(corpus.training);
  const std::vector<int64_t> validation =
      corpus.validation ? survey(*corpus.validation) : std::vector<int64_t>();
  corpus.vocabulary = vocabulary.value_or(likely_vocabulary(largest, saw_every_token));
  return open_corpus(std::move(corpus), listing, request, training, validation);
}

}  // namespace locogym::datasets
