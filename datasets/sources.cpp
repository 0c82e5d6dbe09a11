// The built-in data sets: their names and options.

#include <fmt/format.h>

#include <cmath>
#include <mutex>

#include "datasets/image_dataset.hpp"
#include "datasets/reading/published.hpp"
#include "datasets/reading/text.hpp"
#include "datasets/reading/token_files.hpp"
#include "datasets/token_dataset.hpp"
#include "locogym/hash.hpp"
#include "locogym/installation.hpp"

namespace locogym::datasets {
namespace {

constexpr int64_t kByteValues = 256;

std::optional<uint64_t> read_permutation_seed(Options& options) {
  const std::optional<double> seed =
      options.optional_number("permute_vocabulary", std::nullopt, Range::at_least(0),
                              "a seed: relabel the tokens by a random permutation");
  if (seed && (*seed != std::floor(*seed) || *seed >= 0x1p53))
    options.refuse("permute_vocabulary", "must be a whole number below 2^53");
  return seed ? std::optional(static_cast<uint64_t>(*seed)) : std::nullopt;
}

int64_t read_vocabulary(Options& options, int64_t fallback) {
  return options.integer("vocabulary", fallback, Range::between(1, TokenStream::kMostVocabulary),
                         "of token files: how many ids the tokenizer has");
}

std::string read_field(Options& options) {
  return options.text("field", "text", "of JSON Lines: the field that holds the text");
}

std::optional<Format> read_format(Options& options) {
  const std::string name = options.choice("format", "auto", {"auto", "text", "jsonl", "uint16", "uint32"},
                                          "how to read the files, if not by their content");
  if (name == "text") return Format::text;
  if (name == "jsonl") return Format::json_lines;
  if (name == "auto") return std::nullopt;
  return name == "uint16" ? Format::bare_uint16 : Format::bare_uint32;
}

// A corpus of one stream keeps that stream's hash.
void add_split_hash(TokenCorpus& corpus, const std::string& hash) {
  corpus.hash = corpus.hash.empty() ? hash : Sha256().add(corpus.hash).add(hash).hex();
}

TokenCorpus text_corpus(const Listing& listing, TextReading& reading, const std::string& source) {
  TokenCorpus corpus{.source = source, .training = {}, .vocabulary = kByteValues, .unit = "bytes"};
  const auto read = [&](const std::vector<DataFile>& files, TokenStream& stream) {
    const auto text = std::make_shared<std::string>(read_texts(files, reading));
    if (text->empty()) throw UsageError(source + " is empty; give a file or folder with text in it");
    add_split_hash(corpus, Sha256().add(*text).hex());
    stream.append({source, {*text, text}, 1});
  };
  read(listing.training, corpus.training);
  if (!listing.validation.empty()) read(listing.validation, corpus.validation.emplace());
  return corpus;
}

// Without a `vocabulary`, it is what the tokens suggest.
TokenCorpus token_corpus(const Listing& listing, std::optional<int64_t> vocabulary,
                         const std::string& source) {
  TokenCorpus corpus{.source = source, .training = {}};
  int64_t largest = 0;
  bool saw_every_token = true;
  const auto read = [&](const std::vector<DataFile>& files, TokenStream& stream) {
    stream = open_tokens(files);
    const TokenStream::Survey survey = stream.survey(vocabulary.value_or(TokenStream::kMostVocabulary));
    add_split_hash(corpus, survey.hash);
    largest = std::max(largest, survey.largest);
    saw_every_token &= survey.is_complete;
  };
  read(listing.training, corpus.training);
  if (!listing.validation.empty()) read(listing.validation, corpus.validation.emplace());
  corpus.vocabulary = vocabulary.value_or(likely_vocabulary(largest, saw_every_token));
  return corpus;
}

// An option is read only if these files have a use for it, so that any other is refused.
std::unique_ptr<Dataset> open_listing(const Listing& listing, Options& options, bool recognises,
                                      const std::string& source) {
  if (listing.content == Content::images) return image_dataset(read_images(listing), source);
  const std::optional<uint64_t> seed = read_permutation_seed(options);
  if (listing.content == Content::tokens) {
    const bool is_given = options.given("vocabulary");
    TokenCorpus corpus =
        token_corpus(listing, is_given ? std::optional(read_vocabulary(options, 1)) : std::nullopt, source);
    read_vocabulary(options, corpus.vocabulary);  // for the run's record
    return token_dataset(std::move(corpus), seed);
  }
  TextReading reading{options.given("field") ? read_field(options) : "text", recognises};
  TokenCorpus corpus = text_corpus(listing, reading, source);
  if (reading.found_json) read_field(options);
  if (!reading.found_json && options.given("field"))
    options.refuse("field", "is for JSON Lines, and this is plain text");
  return token_dataset(std::move(corpus), seed);
}

// So that `locogym list`, which gives no path, shows every option.
[[noreturn]] void refuse_missing(Options& options, std::string_view key, std::string_view reason) {
  read_field(options);
  read_vocabulary(options, 0);
  read_permutation_seed(options);
  options.refuse(key, reason);
}

std::unique_ptr<Dataset> open_files(Options& options) {
  const std::string path = options.text("path", "", "the file, folder or glob");
  const std::string held_out =
      options.text("validation", "", "a file, folder or glob to score on, in place of the usual split");
  const std::optional<Format> format = read_format(options);
  if (path.empty()) refuse_missing(options, "path", "is needed; or give the path itself to --data");
  Listing listing = list_data(path, format, Splitting::by_name);
  if (!held_out.empty()) {
    const Listing other = list_data(held_out, format, Splitting::none);
    if (other.content != listing.content)
      options.refuse("validation", "is another kind of data than " + path);
    hold_out(listing, other.training);
  }
  return open_listing(listing, options, !format, fmt::format("data '{}'", path));
}

std::unique_ptr<Dataset> open_url(Options& options) {
  const std::string address = options.text("address", "", "of one file, by http or https");
  const std::string sha256 = options.text("sha256", "", "the file's checksum, as sha256sum prints it");
  const std::optional<Format> format = read_format(options);
  if (address.empty()) refuse_missing(options, "address", "is needed");
  if (sha256.size() != 64 || sha256.find_first_not_of("0123456789abcdef") != std::string::npos)
    options.refuse("sha256", "must be the file's checksum: 64 hex digits in lower case");
  return open_listing(list_data(fetch_address(address, sha256), format, Splitting::none), options, !format,
                      fmt::format("data '{}'", address));
}

// Opens at its first use. So listing it downloads nothing, and neither does a run with a misspelt option.
class DeferredDataset final : public Dataset {
 public:
  explicit DeferredDataset(std::function<std::unique_ptr<Dataset>()> open) : open_(std::move(open)) {}

  [[nodiscard]] DataShape shape() const override { return opened().shape(); }
  [[nodiscard]] std::string content_hash() const override { return opened().content_hash(); }
  [[nodiscard]] std::unique_ptr<Samples> samples(Split split, const SampleShape& shape) const override {
    return opened().samples(split, shape);
  }

 private:
  const Dataset& opened() const {
    const std::scoped_lock lock(mutex_);
    if (!dataset_) dataset_ = open_();
    return *dataset_;
  }

  std::function<std::unique_ptr<Dataset>()> open_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Dataset> dataset_;
};

Listing installed_corpus() {
  return {Content::text, {{installation_prefix() / "share/locogym/corpus.txt", Format::text}}, {}};
}

template <Listing (*Find)()>
std::unique_ptr<Dataset> open_named_text(Options& options) {
  return std::make_unique<DeferredDataset>([seed = read_permutation_seed(options)] {
    const Listing listing = Find();
    TextReading plain{.field = "", .finds_json = false};
    return token_dataset(
        text_corpus(listing, plain, fmt::format("data '{}'", listing.training.front().path.string())), seed);
  });
}

template <Listing (*Find)()>
std::unique_ptr<Dataset> open_named_images(Options& /*options*/) {
  return std::make_unique<DeferredDataset>([] { return image_dataset(read_images(Find()), "the data"); });
}

std::unique_ptr<Dataset> open_fineweb(Options& options) {
  const auto shards =
      static_cast<int>(options.integer("shards", 1, Range::between(1, kFinewebShards),
                                       "training shards, each of 100 million tokens and 200 MB"));
  const int64_t vocabulary = read_vocabulary(options, kGpt2Vocabulary);
  return std::make_unique<DeferredDataset>([=, seed = read_permutation_seed(options)] {
    return token_dataset(token_corpus(fetch_fineweb(shards), vocabulary, "data 'fineweb'"), seed);
  });
}

}  // namespace

LOCOGYM_DATASET("corpus", open_named_text<installed_corpus>,
                "CMake's manual, installed with locogym; the default")
LOCOGYM_DATASET("files", open_files,
                "text, JSON Lines, tokens or images of your own; --data PATH is short for it")
LOCOGYM_DATASET("url", open_url, "one such file from the web, kept in the cache")
LOCOGYM_DATASET("shakespeare", open_named_text<fetch_shakespeare>, "Tiny Shakespeare; downloads 1 MB")
LOCOGYM_DATASET("fineweb", open_fineweb, "FineWeb as GPT-2 tokens; downloads 400 MB or more")
LOCOGYM_DATASET("mnist", open_named_images<fetch_mnist>, "handwritten digits; downloads 12 MB")
LOCOGYM_DATASET("fashion-mnist", open_named_images<fetch_fashion_mnist>,
                "clothes in 10 classes; downloads 31 MB")
LOCOGYM_DATASET("cifar10", open_named_images<fetch_cifar10>, "colour images in 10 classes; downloads 170 MB")

}  // namespace locogym::datasets
