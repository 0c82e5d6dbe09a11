#include "datasets/reading/listing.hpp"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <memory>
#include <set>

#include "datasets/reading/bytes.hpp"
#include "datasets/reading/recognise.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {
namespace {

namespace fs = std::filesystem;

// Every file below a folder, apart from hidden files and folders; or the file itself.
void add_files_at(const fs::path& path, std::set<std::string>& files) {
  if (std::error_code not_a_folder; !fs::is_directory(path, not_a_folder)) {
    files.insert(path);
    return;
  }
  try {
    for (auto entry = fs::recursive_directory_iterator(path); entry != end(entry); ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory()) {
        files.insert(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw UsageError(fmt::format("cannot list data folder '{}': {}", path.string(), error.code().message()));
  }
}

// In byte order of their paths.
std::set<std::string> files_at(std::string path) {
  if (const char* home = std::getenv("HOME"); home != nullptr && path.starts_with("~/"))
    path.replace(0, 1, home);
  std::set<std::string> files;
  std::error_code ignored;
  if (fs::exists(path, ignored) || path.find_first_of("*?[") == std::string::npos) {
    add_files_at(path, files);
    if (files.empty())
      throw UsageError(fmt::format("data '{}' is empty; give a folder with files in it", path));
    return files;
  }
  glob_t matches{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> release(&matches, globfree);
  glob(path.c_str(), GLOB_NOSORT, nullptr, &matches);
  for (size_t i = 0; i < matches.gl_pathc; ++i) add_files_at(matches.gl_pathv[i], files);
  if (files.empty())
    throw UsageError(fmt::format("no file matches the data pattern '{}'. Check the path.", path));
  return files;
}

enum class Purpose : uint8_t { unnamed, training, validation, test };

// By the last word that names a split, in what follows the folder that all files share.
Purpose purpose_of(const DataFile& file, size_t shared_length) {
  Purpose purpose = Purpose::unnamed;
  std::string word;
  for (const unsigned char c : file.path.string().substr(shared_length) + ".") {
    if (std::isalpha(c) != 0) {
      word += static_cast<char>(std::tolower(c));
      continue;
    }
    if (word == "train" || word == "training") purpose = Purpose::training;
    if (word == "val" || word == "valid" || word == "validation" || word == "dev")
      purpose = Purpose::validation;
    if (word == "test") purpose = Purpose::test;
    word.clear();
  }
  return plain_name(file.path).starts_with("t10k") ? Purpose::test : purpose;
}

size_t shared_folder_length(const std::vector<DataFile>& sorted) {
  const std::string first = sorted.front().path;
  const auto same = std::ranges::mismatch(first, sorted.back().path.string()).in1 - first.begin();
  return first.substr(0, same).rfind('/') + 1;
}

bool is_about_the_data(const DataFile& file) {
  const std::string name = plain_name(file.path);
  return name.starts_with("readme") || name.starts_with("license");
}

// Test files are validation only where no others are; they are never trained on.
void split_by_names(Listing& listing) {
  const size_t shared_length = shared_folder_length(listing.training);
  std::array<std::vector<DataFile>, 4> groups;
  const auto group = [&](Purpose purpose) -> auto& { return groups[static_cast<size_t>(purpose)]; };
  for (const DataFile& file : listing.training) {
    const Purpose purpose = purpose_of(file, shared_length);
    // Among any text files, "test" or "train" is just a word.
    if (listing.content == Content::text && purpose == Purpose::unnamed) {
      if (is_about_the_data(file)) continue;
      return;
    }
    group(purpose == Purpose::unnamed ? Purpose::training : purpose).push_back(file);
  }
  const auto& held_out = group(group(Purpose::validation).empty() ? Purpose::test : Purpose::validation);
  if (group(Purpose::training).empty() || held_out.empty()) return;
  listing.training = group(Purpose::training);
  listing.validation = held_out;
}

// Tokens and images usually lie beside the text, archive and scripts that they were made from.
void keep_one_content(Listing& listing, const std::string& path) {
  std::vector<DataFile>& files = listing.training;
  const auto first_with = [&](Content content) {
    return std::ranges::find(files, content, [](const DataFile& file) { return content_of(file.format); });
  };
  const auto tokens = first_with(Content::tokens);
  const auto images = first_with(Content::images);
  if (tokens != files.end() && images != files.end()) {
    throw UsageError(
        fmt::format("data '{}' has both tokens ('{}') and images ('{}'); name one kind with a glob", path,
                    tokens->path.string(), images->path.string()));
  }
  if (tokens != files.end()) listing.content = Content::tokens;
  if (images != files.end()) listing.content = Content::images;
  const bool is_unpacked = std::ranges::any_of(files, [](const DataFile& file) {
    return content_of(file.format) == Content::images && file.format != Format::cifar_archive;
  });
  std::erase_if(files, [&](const DataFile& file) {
    return content_of(file.format) != listing.content ||
           (is_unpacked && file.format == Format::cifar_archive);
  });
}

void mention_left_out(std::set<std::string> files, const Listing& listing, const std::string& path) {
  for (const auto* split : {&listing.training, &listing.validation}) {
    for (const DataFile& file : *split) files.erase(file.path);
  }
  if (files.empty()) return;
  tell_user(fmt::format("data '{}': {} files for training and {} for validation; leaving out '{}'{}", path,
                        listing.training.size(), listing.validation.size(), *files.begin(),
                        files.size() > 1 ? fmt::format(" and {} more", files.size() - 1) : ""));
}

}  // namespace

Content content_of(Format format) {
  if (format <= Format::json_lines) return Content::text;
  return format <= Format::npy ? Content::tokens : Content::images;
}

Listing list_data(const std::string& path, std::optional<Format> forced, Splitting splitting) {
  const std::set<std::string> files = files_at(path);
  Listing listing;
  for (const std::string& file : files) {
    if (file.ends_with(".gz") && files.contains(file.substr(0, file.size() - 3)))
      continue;  // already unpacked
    // A pipe can be read only once, and only as text.
    std::error_code ignored;
    const bool is_pipe = fs::is_fifo(file, ignored);
    Format format = is_pipe ? Format::text : recognise(file);
    if (!forced && format == Format::bare_uint16) refuse_wider_than_uint16(file);
    const bool is_left_out_text = forced && content_of(*forced) == Content::tokens && files.size() > 1 &&
                                  content_of(format) == Content::text;
    if (forced && !is_left_out_text) format = *forced;
    listing.training.push_back({file, format});
  }
  keep_one_content(listing, path);
  if (forced && listing.content != content_of(*forced))
    throw UsageError(
        fmt::format("data '{}' has no .bin files to read in that format; name them with a glob", path));
  if (splitting == Splitting::by_name) split_by_names(listing);
  mention_left_out(files, listing, path);
  return listing;
}

void hold_out(Listing& listing, const std::vector<DataFile>& files) {
  std::set<fs::path> held;
  for (const DataFile& file : files) held.insert(fs::weakly_canonical(file.path));
  std::erase_if(listing.training,
                [&](const DataFile& file) { return held.contains(fs::weakly_canonical(file.path)); });
  if (listing.training.empty())
    throw UsageError(
        named(files.front().path) +
        " is given for both training and validation; leave out validation= to score on its last tenth");
  listing.validation = files;
}

}  // namespace locogym::datasets
