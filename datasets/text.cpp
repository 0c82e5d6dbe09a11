// Text as bytes: a file, a folder, or the corpus that is installed with the program.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "datasets/token_samples.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"
#include "locogym/installation.hpp"

namespace locogym::datasets {
namespace {

// Every file below `folder`, in byte order of their paths, apart from hidden files and folders.
std::vector<std::string> files_in(const std::filesystem::path& folder) {
  std::vector<std::string> files;
  try {
    for (auto entry = std::filesystem::recursive_directory_iterator(folder); entry != end(entry); ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory()) {
        files.push_back(entry->path());
      }
    }
  } catch (const std::filesystem::filesystem_error& error) {
    throw UsageError(
        fmt::format("cannot list data folder '{}': {}", folder.string(), error.code().message()));
  }
  std::ranges::sort(files);
  return files;
}

class TextDataset final : public Dataset {
 public:
  explicit TextDataset(const std::filesystem::path& path) : source_(fmt::format("data '{}'", path.string())) {
    std::error_code not_a_folder;
    if (std::filesystem::is_directory(path, not_a_folder)) {
      for (const std::string& file : files_in(path)) text_ += read_text(file, "data file");
    } else {
      text_ = read_text(path, "data file");
    }
    if (text_.empty()) throw UsageError(source_ + " is empty; give a file or folder with text in it");
  }

  [[nodiscard]] DataShape shape() const override { return {.vocabulary = 256}; }
  [[nodiscard]] std::string content_hash() const override { return Sha256().add(text_).hex(); }
  [[nodiscard]] std::unique_ptr<Samples> samples(Split split, const SampleShape& shape) const override {
    return token_samples(text_, split, shape, source_);
  }

 private:
  std::string source_;
  std::string text_;
};

std::unique_ptr<Dataset> open_files(Options& options) {
  const std::string path = options.text("path", "", "the file or folder");
  if (path.empty()) options.refuse("path", "is needed; or give the path itself to --data");
  return std::make_unique<TextDataset>(path);
}

std::unique_ptr<Dataset> open_corpus(Options& /*options*/) {
  return std::make_unique<TextDataset>(installation_prefix() / "share/locogym/corpus.txt");
}

}  // namespace

LOCOGYM_DATASET("corpus", open_corpus, "CMake's manual, installed with locogym; the default")
LOCOGYM_DATASET("files", open_files, "a text file or a folder of them; --data PATH is short for it")

}  // namespace locogym::datasets
