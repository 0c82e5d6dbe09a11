// The built-in data sets: their names and options.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "datasets/choosing/choose.hpp"
#include "datasets/corpus.hpp"
#include "datasets/downloading/hub.hpp"
#include "datasets/downloading/published.hpp"
#include "datasets/file_dataset.hpp"
#include "datasets/image_dataset.hpp"
#include "locogym/installation.hpp"

namespace locogym::datasets {
namespace {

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
                         "of tokens: how many ids the tokenizer has");
}

std::string read_field(Options& options) {
  return options.text("field", "text", "of records: the field that holds the text");
}

std::string read_tokenizer(Options& options) {
  return options.text("tokenizer", "",
                      "a Hugging Face tokenizer, by name or folder; without one, text is read as bytes");
}

std::string read_domain_field(Options& options) {
  return options.text("domain_field", "", "of records: the field whose values are the domains");
}

bool read_file_domains(Options& options) {
  return options.choice("domains", "none", {"none", "files"}, "files: each file is a domain") == "files";
}

std::optional<std::filesystem::path> located(const std::string& tokenizer) {
  return tokenizer.empty() ? std::nullopt : std::optional(locate_on_hub(tokenizer, HubParts::settings));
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

// An option is read only if it is given or these files have a use for it, so that a run records no other.
OpenedFiles open_listing(const Listing& listing, Options& options, const GivenFormat& given,
                         const std::string& source) {
  const auto refuse_given = [&](std::initializer_list<const char*> keys, std::string_view reason) {
    for (const char* key : keys) {
      if (options.given(key)) options.refuse(key, reason);
    }
  };
  if (listing.content == Content::images) {
    refuse_given({"tokenizer", "domains", "domain_field"}, "is for text, and these are images");
    return open_images(listing, source);
  }
  CorpusRequest request{.source = source,
                        .permutation_seed = read_permutation_seed(options),
                        .has_file_domains = options.given("domains") && read_file_domains(options)};
  if (options.given("tokenizer")) request.reading.tokenizer = located(read_tokenizer(options));
  const bool has_ids = listing.content == Content::tokens || request.reading.tokenizer;
  if (has_ids && options.given("vocabulary")) request.vocabulary = read_vocabulary(options, 1);
  if (listing.content == Content::tokens) {
    refuse_given({"domain_field"}, "is for records, and these are tokens; try --sharding by-file");
    if (given.token_type) refuse_headers(listing, options);
    OpenedFiles opened = open_token_files(listing, given.token_type, request);
    read_vocabulary(options, opened.dataset->shape().vocabulary);  // for the run's record
    return opened;
  }
  request.reading.finds_json = !given.format;
  if (options.given("field")) request.reading.rules.field = read_field(options);
  if (options.given("domain_field")) request.reading.rules.domain_field = read_domain_field(options);
  if (request.has_file_domains && !request.reading.rules.domain_field.empty())
    options.refuse("domain_field",
                   "and domains=files, or --sharding by-file, both choose the domains; keep one");
  auto [opened, has_records] = open_text(listing, request);
  if (has_records) read_field(options);
  if (!has_records) refuse_given({"field"}, "is for JSON Lines, and this is plain text");
  return std::move(opened);
}

// So that `locogym list`, which gives no path, shows every option.
[[noreturn]] void refuse_missing(Options& options, std::string_view key, std::string_view reason) {
  read_field(options);
  read_vocabulary(options, 0);
  read_permutation_seed(options);
  read_tokenizer(options);
  read_file_domains(options);
  read_domain_field(options);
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

// For a named text. `find` is called at the first use.
std::unique_ptr<Dataset> open_named_text(Options& options, Listing (*find)(), bool is_installed) {
  return std::make_unique<FileDataset>(
      [=, seed = read_permutation_seed(options), tokenizer = read_tokenizer(options)] {
        const Listing listing = find();
        OpenedFiles opened =
            open_text(listing, {.source = fmt::format("data '{}'", listing.training.front().path.string()),
                                .permutation_seed = seed,
                                .has_file_domains = listing.training.size() > 1,
                                .reading = {.finds_json = false, .tokenizer = located(tokenizer)}})
                .opened;
        opened.is_announced = !is_installed;  // then it is a part of locogym
        return opened;
      });
}

std::filesystem::path installed_text(const std::string& name) {
  const std::filesystem::path path = installation_prefix() / "share/locogym" / name;
  if (std::filesystem::exists(path)) return path;
  throw UsageError(
      fmt::format("this locogym was built without its default corpus. Give --data, or copy that of any other "
                  "locogym to '{}'.",
                  path.string()));
}

std::unique_ptr<Dataset> open_installed_corpus(Options& options) {
  const auto find = [] { return Listing{Content::text, {{installed_text("corpus.txt"), Format::text}}}; };
  return open_named_text(options, find, /*is_installed=*/true);
}

std::unique_ptr<Dataset> open_installed_domains(Options& options) {
  const auto find = [] {
    Listing listing;
    for (const auto& entry : std::filesystem::directory_iterator(installed_text("domains")))
      listing.training.push_back({entry.path(), Format::text});
    std::ranges::sort(listing.training, {}, &DataFile::path);
    return listing;
  };
  return open_named_text(options, find, /*is_installed=*/true);
}

std::unique_ptr<Dataset> open_shakespeare(Options& options) {
  return open_named_text(options, fetch_shakespeare, /*is_installed=*/false);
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
  const auto tokenizer = located(read_tokenizer(options));
  if (tokenizer && vocabulary_of_tokenizer(*tokenizer) != kGpt2Vocabulary)
    options.refuse("tokenizer",
                   "is not GPT-2's, whose tokens these are; give FineWeb's Parquet files instead");
  return std::make_unique<FileDataset>([=, seed = read_permutation_seed(options)] {
    return open_token_files(fetch_fineweb(shards), std::nullopt,
                            {.source = "data 'fineweb'", .permutation_seed = seed, .vocabulary = vocabulary});
  });
}

}  // namespace

LOCOGYM_DATASET("corpus", open_installed_corpus, "CMake's manual, installed with locogym; the default")
LOCOGYM_DATASET("cmake-domains", open_installed_domains,
                "eight kinds of text and code from CMake, installed with locogym")
LOCOGYM_DATASET("files", open_files,
                "text, JSON Lines, Parquet, Arrow, tokens or images of your own; --data PATH is short for it")
LOCOGYM_DATASET("url", open_url, "one such file from the web, kept in the cache")
LOCOGYM_DATASET("shakespeare", open_shakespeare, "Tiny Shakespeare; downloads 1 MB")
LOCOGYM_DATASET("fineweb", open_fineweb, "FineWeb as GPT-2 tokens; downloads 400 MB or more")
LOCOGYM_DATASET("mnist", open_named_images<fetch_mnist>, "handwritten digits; downloads 12 MB")
LOCOGYM_DATASET("fashion-mnist", open_named_images<fetch_fashion_mnist>,
                "clothes in 10 classes; downloads 31 MB")
LOCOGYM_DATASET("cifar10", open_named_images<fetch_cifar10>, "colour images in 10 classes; downloads 170 MB")

}  // namespace locogym::datasets
