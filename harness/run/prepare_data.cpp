#include "harness/run/prepare_data.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "datasets/choosing/choose.hpp"
#include "datasets/downloading/published.hpp"
#include "datasets/reading/documents.hpp"
#include "harness/base/child_process.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/json_input.hpp"
#include "harness/run/describe_data.hpp"
#include "locogym/error.hpp"

namespace locogym {
namespace {

// The Python process that tokenizes and writes shards; locogym/prepare/pieces.py reads what is sent here. If
// its input ends before finish(), it removes what it has written, even when this process was killed.
class ShardMaker {
 public:
  ShardMaker(const PrepareRequest& request, const std::filesystem::path& tokenizer,
             const datasets::Listing& listing) {
    // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
    std::array<int, 2> ends{};
    checked_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
    socket_ = Descriptor(ends[0]);
    const Descriptor input(ends[1]);
    child_ = spawn(
        {.arguments = {Installation::python(), "-P", "-B", "-m", "locogym.prepare", request.out, tokenizer,
                       std::to_string(request.shard_tokens), std::to_string(listing.training.size()),
                       std::to_string(listing.validation.size())},
         .environment = {{"PYTHONPATH", Installation::python_packages()}},
         .descriptors = {{STDIN_FILENO, input.number()}, {STDOUT_FILENO, summary_.number()}}});
  }
  ShardMaker(const ShardMaker&) = delete;
  ShardMaker& operator=(const ShardMaker&) = delete;
  ~ShardMaker() {
    socket_ = Descriptor();
    if (child_) waitpid(*child_, nullptr, 0);
  }

  // `file` counts through the training files, and then those for validation.
  void add(int64_t file, std::string_view piece, bool starts_document) {
    constexpr size_t kSendAtBytes = size_t{1} << 16U;
    const std::array<int64_t, 3> header{file, starts_document ? 1 : 0, std::ssize(piece)};
    unsent_.append(reinterpret_cast<const char*>(header.data()), sizeof header).append(piece);
    if (unsent_.size() >= kSendAtBytes) flush();
  }

  // No shard is written if a split has no tokens.
  Json finish() {
    constexpr int64_t kEnd = -1;
    add(kEnd, "", false);
    flush();
    if (const Exit exit = wait(); !exit.succeeded()) fail(exit);
    return read_json(fmt::format("/proc/self/fd/{}", summary_.number()), "the summary");
  }

 private:
  void flush() {
    for (std::string_view rest = unsent_; !rest.empty();) {
      const ssize_t sent = send(socket_.number(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) fail(wait());
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
    unsent_.clear();
  }

  Exit wait() {
    socket_ = Descriptor();
    return wait_for_exit(*std::exchange(child_, std::nullopt));
  }

  [[noreturn]] static void fail(const Exit& exit) {
    constexpr int kHasNamedBadInput = 2;
    if (exit.status == kHasNamedBadInput) throw UsageError("no shards were written");
    throw std::runtime_error(fmt::format(
        "no shards were written: '{}' {}. It needs tiktoken; LOCOGYM_PYTHON names another Python.",
        Installation::python().string(), exit.describe()));
  }

  Descriptor summary_ = memory_file("");
  Descriptor socket_;
  std::optional<pid_t> child_;
  std::string unsent_;
};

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
    if (request.format || file.format == datasets::Format::json_lines)
      return file.format == datasets::Format::json_lines;
    if (std::error_code ignored; std::filesystem::is_fifo(file.path, ignored)) {
      throw UsageError(
          fmt::format("'{}' is a pipe, which can be read only once; give its --format, text or jsonl",
                      file.path.string()));
    }
    return datasets::DocumentReader(file, /*finds_json=*/true).has_records();
  };
  if (request.field && std::ranges::none_of(files, has_records)) {
    throw UsageError(fmt::format("--field {} is for JSON Lines, and '{}' is plain text", *request.field,
                                 files.front().path.string()));
  }
}

std::filesystem::path tokenizer_folder(const PrepareRequest& request) {
  if (request.tokenizer) return *request.tokenizer;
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
  ShardMaker shards(request, tokenizer_folder(request), listing);
  for (int64_t index = 0; index < std::ssize(files); ++index) {
    datasets::DocumentReader(files[index], /*finds_json=*/!request.format)
        .read(rules, [&](std::string_view piece, bool starts) { shards.add(index, piece, starts); });
  }
  Json summary{{"folder", request.out.string()}};
  summary.update(shards.finish());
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
