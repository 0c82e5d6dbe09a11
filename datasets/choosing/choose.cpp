#include "datasets/choosing/choose.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "datasets/choosing/saved_datasets.hpp"
#include "datasets/reading/bytes.hpp"
#include "datasets/reading/recognise.hpp"
#include "datasets/reading/unpacker.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {
namespace {

using Group = std::vector<Candidate>;

template <class File, class Predicate>
void leave_out(std::vector<File>& files, std::string_view reason, Listing& listing, Predicate predicate) {
  std::erase_if(files, [&](const File& file) {
    const bool is_left_out = predicate(file);
    if (is_left_out) listing.left_out.push_back({file.path, std::string(reason)});
    return is_left_out;
  });
}

void leave_out(const Group& files, std::string_view reason, Listing& listing) {
  for (const Candidate& file : files) listing.left_out.push_back({file.path, std::string(reason)});
}

Group candidates_at(const std::vector<std::string>& paths, const DataRequest& request, Listing& listing) {
  std::vector<Entry> entries;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    for (Entry& entry : entries_at(path, request.links, listing.left_out)) {
      if (seen.insert(entry.path).second) entries.push_back(std::move(entry));
    }
  }
  leave_out(entries, "packed, beside its unpacked copy", listing, [&](const Entry& entry) {
    const std::string plain(without_packing(entry.path));
    return plain != entry.path && seen.contains(plain);
  });
  leave_out(entries, "a table, beside JSON Lines of the same name", listing, [&](const Entry& entry) {
    return is_among(extension_of(entry.path), "parquet arrow") &&
           seen.contains(std::filesystem::path(entry.path).replace_extension(".jsonl"));
  });
  if (entries.size() > 1) {
    const std::set<std::string> leftovers = leftovers_of_saved_datasets(entries);
    leave_out(entries, "in a saved data set, but not its data", listing,
              [&](const Entry& entry) { return leftovers.contains(entry.path); });
  }
  return find_candidates(entries, request.wanted, fmt::format("data '{}'", fmt::join(paths, "', '")),
                         listing);
}

// Those of the files, and of their packed or unpacked copies.
std::set<FileIdentity> identities_of(const Group& files) {
  std::set<FileIdentity> identities;
  for (const Candidate& file : files) {
    identities.insert(file.identity);
    const std::string plain(without_packing(file.path));
    if (const auto copy = identity_of(plain)) identities.insert(*copy);
    for (const std::string_view ending : kPackedEndings) {
      if (const auto copy = identity_of(plain + std::string(ending))) identities.insert(*copy);
    }
  }
  return identities;
}

struct Division {
  Group training;
  Group validation;
  Group test;  // held out, but not scored
};

Division divide_by_names(Group files, Listing& listing) {
  std::map<Purpose, Group> groups;
  for (const Candidate& file : files) groups[file.naming.purpose].push_back(file);
  const auto held_out = groups.upper_bound(Purpose::training);
  if (held_out == groups.end() || groups.size() == 1) return {std::move(files), {}, {}};
  if (held_out == groups.begin()) {
    throw UsageError(
        fmt::format("{} and '{}' are named to be held out, and no file beside them is for training. Add one, "
                    "name the file "
                    "to train on, or give split=tail to train on them all.",
                    named(held_out->second.front().path), std::next(held_out)->second.front().path));
  }
  Division division{std::prev(held_out)->second, held_out->second, {}};
  if (std::prev(held_out) != groups.begin()) {
    // Any note is a text, but tokens or images in the training files' own format are more of the data.
    const Format format = division.training.front().format;
    const auto is_stray = [&](const Candidate& file) {
      return listing.content == Content::text || file.format != format || !file.flaw.empty();
    };
    std::erase_if(files, [](const Candidate& file) { return is_held_out(file.naming.purpose); });
    leave_out(files, "named for no split, beside files that are; put 'train' in its name, or give split=tail",
              listing, [&](const Candidate& file) {
                return file.naming.purpose == Purpose::unnamed && is_stray(file);
              });
    division.training = std::move(files);
  }
  for (auto group = std::next(held_out); group != groups.end(); ++group)
    std::ranges::copy(group->second, std::back_inserter(division.test));
  return division;
}

// The files of one split that have something to add.
std::vector<DataFile> settle(Group files, const DataRequest& request, Listing& listing) {
  for (const Candidate& file : files) {
    if (!file.flaw.empty()) refuse_flawed(file);
  }
  std::set<FileIdentity> seen;
  for (const Candidate& file : files) {
    if (!file.is_behind_link && !request.reads_each_file_once) seen.insert(file.identity);
  }
  leave_out(files, "the same file as another, through a link", listing, [&](const Candidate& file) {
    return (file.is_behind_link || request.reads_each_file_once) && !seen.insert(file.identity).second;
  });
  // An empty file of tokens or images is a truncated one, which its reader refuses.
  const auto is_empty = [](const Candidate& file) {
    return file.bytes == 0 && !file.is_pipe && file.format != Format::table;
  };
  if (listing.content == Content::text && !std::ranges::all_of(files, is_empty))
    leave_out(files, "empty", listing, is_empty);
  std::vector<DataFile> settled;
  for (const Candidate& file : files) settled.push_back({file.path, file.format});
  return settled;
}

void note_held_out_names(const Group& training, Listing& listing) {
  const auto seems_held_out = [](const Candidate& file) { return is_held_out(file.naming.mentioned); };
  const auto first = std::ranges::find_if(training, seems_held_out);
  if (first == training.end()) return;
  const auto others = std::ranges::count_if(training, seems_held_out) - 1;
  listing.notes.push_back(fmt::format(
      "'{}'{} trained on, though a word in the name may mean a held-out split. If it does, give that file as "
      "validation=PATH, and others to train on.",
      first->path, others > 0 ? fmt::format(" and {} like it are", others) : " is"));
}

// A file that both the data's path and validation= reach is listed once.
void tidy_left_out(Listing& listing) {
  std::set<std::filesystem::path> listed;
  const auto is_new = [&](const std::filesystem::path& path) {
    return listed.insert(std::filesystem::absolute(path).lexically_normal()).second;
  };
  if (listing.left_out.empty()) return;
  for (const auto* split : {&listing.training, &listing.validation}) {
    for (const DataFile& file : *split) is_new(file.path);
  }
  std::erase_if(listing.left_out, [&](const LeftOut& file) { return !is_new(file.path); });
  std::ranges::sort(listing.left_out, {}, &LeftOut::path);
}

}  // namespace

Listing choose_files(const DataRequest& request) {
  Listing listing;
  auto [training, validation, test] =
      divide_by_names(candidates_at(request.paths, request, listing), listing);
  if (!request.validation.empty()) {
    leave_out(validation, "held out by its name, and validation= names other files", listing);
    if (!validation.empty() && validation.front().naming.purpose == Purpose::test)
      std::ranges::copy(validation, std::back_inserter(test));
    const Content content = listing.content;
    validation = candidates_at(request.validation, request, listing);
    if (listing.content != content) {
      throw UsageError(
          fmt::format("validation '{}' is another kind of data than '{}'; give one kind for both",
                      validation.front().path, training.front().path));
    }
  }
  leave_out(test, "held out by its name; validation=PATH scores on it", listing);

  const std::string first_for_training = training.front().path;
  for (const Group* held_out : {&validation, &test}) {
    const std::set<FileIdentity> held = identities_of(*held_out);
    leave_out(training, "the same file as one that is held out", listing,
              [&](const Candidate& file) { return file.flaw.empty() && held.contains(file.identity); });
    if (!training.empty()) continue;
    throw UsageError(fmt::format(
        "{} is given for both training and {}, as '{}'; give it alone to score on its last tenth",
        named(first_for_training), held_out == &test ? "testing" : "validation", held_out->front().path));
  }
  note_held_out_names(training, listing);
  listing.training = settle(std::move(training), request, listing);
  listing.validation = settle(std::move(validation), request, listing);
  tidy_left_out(listing);
  return listing;
}

}  // namespace locogym::datasets
