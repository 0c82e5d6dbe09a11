#include "datasets/choosing/account.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "datasets/reading/bytes.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/text.hpp"

namespace locogym::datasets {
namespace {

// Each name, if there are at most `most`. Of more, those alike in folder and extension are given as a range.
std::string name_files(const std::vector<std::string>& paths, size_t most) {
  constexpr size_t kShortestRange = 4;
  std::map<std::string, std::vector<std::string>> kinds;
  for (const std::filesystem::path path : paths)
    kinds[paths.size() > most ? (path.parent_path() / path.extension()).string() : ""].push_back(path);
  std::vector<std::string> items;
  size_t named_files = 0;
  for (const auto& [kind, files] : kinds) {
    if (items.size() >= most) break;
    named_files += files.size();
    if (paths.size() > most && files.size() >= kShortestRange) {
      items.push_back(fmt::format("'{}' to '{}' ({} files)", files.front(), files.back(), files.size()));
    } else {
      for (const std::string& file : files) items.push_back(fmt::format("'{}'", file));
    }
  }
  if (named_files < paths.size()) {
    items.push_back(fmt::format("and so on up to '{}' ({} files in all, which `locogym data show` lists)",
                                kinds.rbegin()->second.back(), paths.size()));
  }
  return fmt::to_string(fmt::join(items, ", "));
}

}  // namespace

FileAccount account_of(const Listing& listing, const std::optional<Tail>& tail) {
  FileAccount account{{}, {}, tail.has_value(), listing.left_out, listing.notes};
  for (const DataFile& file : listing.validation) account.validation.push_back(file.path);
  size_t unscored = 0;
  for (size_t i = 0; i < listing.training.size(); ++i) {
    const auto& [path, format] = listing.training[i];
    const bool trains = !tail || tail->extents[i].begin < tail->start || tail->start == 0;
    const bool validates = tail ? tail->extents[i].end > tail->start
                                : listing.validation.empty() && format == Format::cifar_archive;
    if (trains) account.training.push_back(path);
    if (validates) account.validation.push_back(path);
    unscored += validates ? 0 : 1;
  }
  if (tail && unscored > 0) {
    account.notes.push_back(fmt::format(
        "The score is of {} alone, and says nothing of the other {}. To score on all, set a part of each "
        "aside, in files with 'val' in their names or given as validation=PATH.",
        name_files(account.validation, 3), unscored > 1 ? fmt::format("{} files", unscored) : "file"));
  }
  return account;
}

FileAccount account_by_parts(const Listing& listing, int64_t count, std::string_view parts) {
  FileAccount account{.training = {}, .validation = {}, .left_out = listing.left_out, .notes = listing.notes};
  for (const DataFile& file : listing.training) account.training.push_back(file.path);
  account.validation = account.training;
  account.notes.push_back(fmt::format("The last tenth of each of {} {} is validation.", count, parts));
  return account;
}

void tell_account(const std::string& source, const FileAccount& account) {
  constexpr size_t kMostUsedNames = 12;
  constexpr size_t kMostLeftOutNames = 50;
  std::vector<std::string> lines{
      fmt::format("{}: trains on {}", source, name_files(account.training, kMostUsedNames)),
      fmt::format("  validates on {}{}", account.validates_on_tail ? "the last tenth, in " : "",
                  name_files(account.validation, kMostUsedNames))};
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [path, reason] : account.left_out) by_reason[reason].push_back(path);
  for (const auto& [reason, paths] : by_reason)
    lines.push_back(fmt::format("  leaves out {}: {}", name_files(paths, kMostLeftOutNames), reason));
  for (const std::string& note : account.notes) lines.push_back("  " + note);

  for (std::string& line : lines) line = printable(line);
  print_once(fmt::format("{}", fmt::join(lines, "\n")));
}

}  // namespace locogym::datasets
