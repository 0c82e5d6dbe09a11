#include "harness/run/prepare_data.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "datasets/choosing/choose.hpp"
#include "datasets/downloading/hub.hpp"
#include "datasets/downloading/published.hpp"
#include "datasets/reading/documents.hpp"
#include "datasets/reading/progress.hpp"
#include "datasets/reading/tokenizing.hpp"
#include "harness/run/describe_data.hpp"
#include "locogym/error.hpp"

namespace locogym {
namespace {

datasets::Listing choose_texts(const PrepareRequest& request) {
  for (const std::string& input : request.inputs) {
    if (std::error_code ignored;
        input.find_first_of("*?[~") == std::string::npos && !std::filesystem::exists(input, ignored))
      throw UsageError(fmt::format("there is no file at '{}'. Check the path.", input));
  }
  return datasets::choose_files(
      {.paths = request.inputs,
       .validation = request.validation,
       .wanted = {.format = request.format, .only_text = true, .ignores_names = request.ignores_names},
       .reads_each_file_once = true});
}

void require_unused(const std::filesystem::path& out) {
  const std::filesystem::path folder = out.empty() ? "." : out;
  std::error_code ignored;
  if (std::filesystem::exists(folder, ignored) &&
      !(std::filesystem::is_directory(folder, ignored) && std::filesystem::is_empty(folder, ignored)))
    throw UsageError(fmt::format("--out '{}' is in use; name a new or empty folder", out.string()));
}

// Looks ahead, so that a useless field is not refused only after hours of tokenizing.
void require_use_for_field(const PrepareRequest& request, const std::vector<datasets::DataFile>& files) {
  const auto has_records = [&](const datasets::DataFile& file) {
    if (request.format || file.format != datasets::Format::text) return file.format != datasets::Format::text;
    if (std::error_code ignored; std::filesystem::is_fifo(file.path, ignored)) {
      throw UsageError(
          fmt::format("'{}' is a pipe, which can be read only once; give its --format, text or jsonl",
                      file.path.string()));
    }
    return datasets::DocumentReader(file, /*finds_json=*/true, {}).has_records();
  };
  if (request.field && std::ranges::none_of(files, has_records)) {
    throw UsageError(fmt::format("--field {} is for JSON Lines, and '{}' is plain text", *request.field,
                                 files.front().path.string()));
  }
}

std::filesystem::path tokenizer_folder(const PrepareRequest& request) {
  if (request.tokenizer) return datasets::locate_on_hub(*request.tokenizer, datasets::HubParts::settings);
  try {
    return datasets::fetch_gpt2_tokenizer();
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}\nOr name a folder that has vocab.json and merges.txt with --tokenizer.",
                                 error.what()));
  }
}

}  // namespace

Json prepare_data(const PrepareRequest& request) {
  const datasets::Listing listing = choose_texts(request);
  std::vector<datasets::DataFile> files = listing.training;
  files.insert(files.end(), listing.validation.begin(), listing.validation.end());
  require_unused(request.out);
  require_use_for_field(request, files);

  const datasets::RecordRules rules{.field = request.field.value_or("text"),
                                    .replaces_lone_surrogates = true,
                                    .field_option = "--field NAME",
                                    .text_option = "--format text"};
  const std::filesystem::path tokenizer = tokenizer_folder(request);
  Json summary{{"folder", request.out.string()}};
  try {
    datasets::Tokenizing shards({"write_shards", request.out, tokenizer, std::to_string(request.shard_tokens),
                                 std::to_string(listing.training.size()),
                                 std::to_string(listing.validation.size())});
    datasets::ReadingProgress progress;
    for (int64_t index = 0; index < std::ssize(files); ++index) {
      datasets::DocumentReader(files[index], /*finds_json=*/!request.format, rules)
          .read([&](const datasets::Piece& piece) {
            shards.add(index, /*domain=*/0, piece);
            progress.add(files[index], piece.text.size());
          });
    }
    summary.update(shards.finish());
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("no shards were written: {}", error.what()));
  }
  if (summary["shards"] == 0) {
    const bool has_training = summary["training_tokens"] != 0 && !listing.validation.empty();
    throw UsageError(
        fmt::format("'{}' is empty; give files with text in them",
                    (has_training ? listing.validation : listing.training).front().path.string()));
  }

  std::optional<datasets::Tail> tail;
  if (listing.validation.empty())
    tail = datasets::Tail::after(summary["training_tokens"], summary["tokens_by_file"]);
  summary.erase("tokens_by_file");
  const datasets::FileAccount account = datasets::account_of(listing, tail);
  datasets::tell_account(fmt::format("data '{}'", request.out.string()), account);
  summary["files"] = describe_files(account);
  return summary;
}

}  // namespace locogym
