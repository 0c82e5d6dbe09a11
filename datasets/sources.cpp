// The built-in data sets: their names and options.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "datasets/choosing/choose.hpp"
#include "datasets/downloading/published.hpp"
#include "datasets/file_dataset.hpp"
#include "datasets/image_dataset.hpp"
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

// What the option `format` says, if anything.
struct GivenFormat {
  std::optional<Format> format{};
  std::optional<TokenType> token_type{};
};

GivenFormat read_format(Options& options) {
  std::vector<std::string> names{"auto", "text", "jsonl"};
  for (const TokenType& type : kTokenTypes) names.emplace_back(type.name);
  const std::string name =
      options.choice("format", "auto", names, "how to read the files, if not by their content");
  if (name == "auto") return {};
  if (name == "text") return {Format::text};
  if (name == "jsonl") return {Format::json_lines};
  return {Format::bare_tokens, *std::ranges::find(kTokenTypes, name, &TokenType::name)};
}

bool read_ignores_names(Options& options) {
  return options.choice("split", "names", {"names", "tail"},
                        "by the files' names; or read every file, and score on the last tenth") == "tail";
}

// A corpus of one stream keeps that stream's hash.
void add_split_hash(TokenCorpus& corpus, const std::string& hash) {
  corpus.hash = corpus.hash.empty() ? hash : Sha256().add(corpus.hash).add(hash).hex();
}

// `sizes` are of the listing's training files.
OpenedFiles open_corpus(TokenCorpus corpus, const Listing& listing, const std::vector<int64_t>& sizes,
                        std::optional<uint64_t> seed) {
  std::optional<Tail> tail;
  if (!corpus.validation) tail = Tail::after(start_of_last_tenth(corpus.training.size()), sizes);
  std::string source = corpus.source;
  return {token_dataset(std::move(corpus), seed), listing, std::move(tail), std::move(source)};
}

OpenedFiles open_text(const Listing& listing, TextReading& reading, std::optional<uint64_t> seed,
                      const std::string& source) {
  TokenCorpus corpus{.source = source, .training = {}, .vocabulary = kByteValues, .unit = "bytes"};
  const auto read = [&](const std::vector<DataFile>& files, TokenStream& stream) {
    const auto texts = std::make_shared<Texts>(read_texts(files, reading));
    if (texts->text.empty())
      throw UsageError(named(files.front().path) + " is empty; give a file or folder with text in it");
    add_split_hash(corpus, Sha256().add(texts->text).hex());
    stream.append({source, {texts->text, texts}, 1});
    return texts->sizes;
  };
  const std::vector<int64_t> sizes = read(listing.training, corpus.training);
  if (!listing.validation.empty()) read(listing.validation, corpus.validation.emplace());
  return open_corpus(std::move(corpus), listing, sizes, seed);
}

// Without a `vocabulary`, it is what the tokens suggest.
OpenedFiles open_token_files(Listing listing, std::optional<TokenType> bare_type,
                             std::optional<int64_t> vocabulary, std::optional<uint64_t> seed,
                             const std::string& source) {
  BareTokens bare(bare_type);
  TokenCorpus corpus{.source = source, .training = open_tokens(listing.training, bare)};
  if (!listing.validation.empty()) corpus.validation = open_tokens(listing.validation, bare);
  if (const auto warning = bare.conclude()) listing.notes.push_back(*warning);

  int64_t largest = 0;
  bool saw_every_token = true;
  const auto survey = [&](const TokenStream& stream) {
    const TokenStream::Survey found = stream.survey(vocabulary.value_or(TokenStream::kMostVocabulary));
    add_split_hash(corpus, found.hash);
    largest = std::max(largest, found.largest);
    saw_every_token &= found.is_complete;
  };
  survey(corpus.training);
  if (corpus.validation) survey(*corpus.validation);
  corpus.vocabulary = vocabulary.value_or(likely_vocabulary(largest, saw_every_token));
  const std::vector<int64_t> sizes = corpus.training.array_sizes();
  return open_corpus(std::move(corpus), listing, sizes, seed);
}

OpenedFiles open_images(const Listing& listing, const std::string& source) {
  ImageSplits images = read_images(listing);
  std::optional<Tail> tail = images.tail;
  return {image_dataset(std::move(images), source), listing, std::move(tail), source};
}

void refuse_headers(const Listing& listing, const Options& options) {
  for (const auto* split : {&listing.training, &listing.validation}) {
    for (const DataFile& file : *split) {
      if (file.format == Format::bare_tokens) continue;
      options.refuse("format", fmt::format("is for tokens without a header, and '{}' has one; leave it out",
                                           file.path.string()));
    }
  }
}

// An option is read only if these files have a use for it, so that any other is refused.
OpenedFiles open_listing(const Listing& listing, Options& options, const GivenFormat& given,
                         const std::string& source) {
  if (listing.content == Content::images) return open_images(listing, source);
  const std::optional<uint64_t> seed = read_permutation_seed(options);
  if (listing.content == Content::tokens) {
    if (given.token_type) refuse_headers(listing, options);
    const auto vocabulary =
        options.given("vocabulary") ? std::optional(read_vocabulary(options, 1)) : std::nullopt;
    OpenedFiles opened = open_token_files(listing, given.token_type, vocabulary, seed, source);
    read_vocabulary(options, opened.dataset->shape().vocabulary);  // for the run's record
    return opened;
  }
  TextReading reading{options.given("field") ? read_field(options) : "text", !given.format};
  OpenedFiles opened = open_text(listing, reading, seed, source);
  if (reading.found_json) read_field(options);
  if (!reading.found_json && options.given("field"))
    options.refuse("field", "is for JSON Lines, and this is plain text");
  if (reading.unparsed_json) {
    opened.listing.notes.push_back(fmt::format(
        "'{}' is not JSON Lines, so it is read as plain text, brackets and all, as is any like it.",
        *reading.unparsed_json));
  }
  return opened;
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
  const GivenFormat given = read_format(options);
  // Only a run that gives `split` records it, so that the others still match the runs stored without it.
  const bool ignores_names = (options.given("split") || path.empty()) && read_ignores_names(options);
  if (path.empty()) refuse_missing(options, "path", "is needed; or give the path itself to --data");
  DataRequest request{.paths = {path},
                      .wanted = {.format = given.format, .ignores_names = ignores_names},
                      .links = ignores_names ? FolderLinks::leave_out : FolderLinks::follow};
  if (!held_out.empty()) request.validation = {held_out};
  return std::make_unique<FileDataset>(
      open_listing(choose_files(request), options, given, fmt::format("data '{}'", path)));
}

std::unique_ptr<Dataset> open_url(Options& options) {
  const std::string address = options.text("address", "", "of one file, by http or https");
  const std::string sha256 = options.text("sha256", "", "the file's checksum, as sha256sum prints it");
  const GivenFormat given = read_format(options);
  if (address.empty()) refuse_missing(options, "address", "is needed");
  if (sha256.size() != 64 || sha256.find_first_not_of("0123456789abcdef") != std::string::npos)
    options.refuse("sha256", "must be the file's checksum: 64 hex digits in lower case");
  const Listing listing = choose_files({.paths = {fetch_address(address, sha256)}, .wanted = {given.format}});
  return std::make_unique<FileDataset>(
      open_listing(listing, options, given, fmt::format("data '{}'", address)));
}

OpenedFiles open_plain_text(const Listing& listing, std::optional<uint64_t> seed) {
  TextReading plain{.field = "", .finds_json = false};
  return open_text(listing, plain, seed, fmt::format("data '{}'", listing.training.front().path.string()));
}

// It is a part of locogym, so a run does not announce its file.
std::unique_ptr<Dataset> open_installed_corpus(Options& options) {
  return std::make_unique<FileDataset>([seed = read_permutation_seed(options)] {
    const std::filesystem::path file = installation_prefix() / "share/locogym/corpus.txt";
    if (!std::filesystem::exists(file)) {
      throw UsageError(
          fmt::format("this locogym was built without its default corpus. Give --data, or copy that of any "
                      "other locogym to '{}'.",
                      file.string()));
    }
    OpenedFiles opened = open_plain_text({Content::text, {{file, Format::text}}}, seed);
    opened.is_announced = false;
    return opened;
  });
}

std::unique_ptr<Dataset> open_shakespeare(Options& options) {
  return std::make_unique<FileDataset>(
      [seed = read_permutation_seed(options)] { return open_plain_text(fetch_shakespeare(), seed); });
}

template <Listing (*Find)()>
std::unique_ptr<Dataset> open_named_images(Options& /*options*/) {
  return std::make_unique<FileDataset>([] { return open_images(Find(), "the data"); });
}

std::unique_ptr<Dataset> open_fineweb(Options& options) {
  const auto shards =
      static_cast<int>(options.integer("shards", 1, Range::between(1, kFinewebShards),
                                       "training shards, each of 100 million tokens and 200 MB"));
  const int64_t vocabulary = read_vocabulary(options, kGpt2Vocabulary);
  return std::make_unique<FileDataset>([=, seed = read_permutation_seed(options)] {
    return open_token_files(fetch_fineweb(shards), std::nullopt, vocabulary, seed, "data 'fineweb'");
  });
}

}  // namespace

LOCOGYM_DATASET("corpus", open_installed_corpus, "CMake's manual, installed with locogym; the default")
LOCOGYM_DATASET("files", open_files,
                "text, JSON Lines, tokens or images of your own; --data PATH is short for it")
LOCOGYM_DATASET("url", open_url, "one such file from the web, kept in the cache")
LOCOGYM_DATASET("shakespeare", open_shakespeare, "Tiny Shakespeare; downloads 1 MB")
LOCOGYM_DATASET("fineweb", open_fineweb, "FineWeb as GPT-2 tokens; downloads 400 MB or more")
LOCOGYM_DATASET("mnist", open_named_images<fetch_mnist>, "handwritten digits; downloads 12 MB")
LOCOGYM_DATASET("fashion-mnist", open_named_images<fetch_fashion_mnist>,
                "clothes in 10 classes; downloads 31 MB")
LOCOGYM_DATASET("cifar10", open_named_images<fetch_cifar10>, "colour images in 10 classes; downloads 170 MB")

}  // namespace locogym::datasets
