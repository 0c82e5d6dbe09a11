#include "datasets/choosing/candidates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "datasets/reading/bytes.hpp"
#include "datasets/reading/recognise.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {
namespace {

using Candidates = std::vector<Candidate>;

constexpr std::array<std::string_view, 3> kContentNames{"text", "tokens", "images"};
constexpr std::string_view kNotText = "not text";
constexpr std::string_view kDamaged = "damaged";

// `takes_any_binary` says that a file may be bare tokens whatever its name.
Candidate inspect_entry(const Entry& entry, const Wanted& wanted, bool takes_any_binary) {
  Candidate file{entry};
  if (!wanted.ignores_names) file.stray = stray_kind(file.path);
  if (!file.flaw.empty()) return file;
  Recognition found;
  try {
    if (!file.is_pipe) found = recognise(file.path);  // a pipe can be read only once, and only as text
  } catch (const UsageError&) {
    file.flaw = kDamaged;
    return file;
  }
  file.format = found.format;
  const bool is_bin = extension_of(file.path) == "bin";
  if (wanted.format == Format::bare_tokens) {
    const bool is_tokens = is_bin || content_of(found.format) == Content::tokens ||
                           (takes_any_binary && found.is_binary && file.stray != Stray::litter);
    if (is_tokens && !found.has_header) file.format = Format::bare_tokens;
  } else if (wanted.format || (wanted.only_text && found.format == Format::bare_tokens)) {
    if (!found.is_binary) file.format = wanted.format.value_or(Format::text);
  }
  if (content_of(file.format) == Content::images) file.stray = Stray::none;
  if (file.format < Format::table && found.is_binary) file.flaw = kNotText;
  if (found.foreign) file.flaw = *found.foreign;
  return file;
}

// A few tokens may happen to hold no control byte, and so pass for text.
void admit_short_token_files(Candidates& files) {
  constexpr int64_t kBytesToBeText = 256;
  const auto is_bare = [](const Candidate& file) {
    return file.flaw.empty() && file.format == Format::bare_tokens;
  };
  if (std::ranges::none_of(files, is_bare)) return;
  for (Candidate& file : files) {
    if (file.format == Format::text && file.bytes < kBytesToBeText && extension_of(file.path) == "bin")
      file.format = Format::bare_tokens;
  }
}

// Alone, a file is read whatever its name, and its reader says what is wrong with it.
Candidate lone_file(const Entry& entry, const Wanted& wanted) {
  if (!entry.flaw.empty()) refuse_flawed(entry);
  Candidate file{entry};
  const Recognition found = file.is_pipe ? Recognition{} : recognise(file.path);
  file.format = found.format;
  if (wanted.only_text && content_of(found.format) != Content::text) file.format = Format::text;
  if (wanted.format && !(found.has_header && wanted.format == Format::bare_tokens))
    file.format = *wanted.format;
  if (found.foreign && found.format != Format::cifar_archive) file.flaw = *found.foreign;
  if (!wanted.ignores_names) file.naming = name_splits({file.path}, Titles::possible).front();
  return file;
}

bool has_purpose(const Candidates& files, bool (*is_sought)(Purpose)) {
  return std::ranges::any_of(files, [&](const Candidate& file) { return is_sought(file.naming.purpose); });
}
bool has_names(const Candidates& files) {
  return has_purpose(files, [](Purpose purpose) { return purpose != Purpose::unnamed; });
}
bool has_both_splits(const Candidates& files) {
  return has_purpose(files, is_held_out) &&
         has_purpose(files, [](Purpose purpose) { return purpose == Purpose::training; });
}

template <class Predicate>
Candidates those_of(const Candidates& files, Predicate predicate) {
  Candidates some;
  std::ranges::copy_if(files, std::back_inserter(some), predicate);
  return some;
}

int64_t total_bytes(const Candidates& files) {
  int64_t bytes = 0;
  for (const Candidate& file : files) bytes += file.bytes;
  return bytes;
}

enum class NamedBy : uint8_t { path, folder };

Candidates with_namings(Candidates files, Content content, NamedBy by = NamedBy::path) {
  std::vector<std::string> paths;
  for (const Candidate& file : files)
    paths.push_back(by == NamedBy::path ? file.path : file.path.substr(0, file.path.rfind('/') + 1));
  const std::vector<Naming> namings =
      name_splits(paths, content == Content::text ? Titles::possible : Titles::impossible);
  for (size_t i = 0; i < files.size(); ++i) files[i].naming = namings[i];
  return files;
}

// train.pl and val.pl are Polish and not Perl, and train.log and val.log may be the corpus, if they are no
// smaller than half of any other file there.
void admit_paired_splits(Candidates& texts) {
  for (const std::string_view extension : {"log", "pl", "ts"}) {
    const auto has_extension = [&](const Candidate& file) { return extension_of(file.path) == extension; };
    const Candidates alike = with_namings(those_of(texts, has_extension), Content::text);
    if (!has_both_splits(alike) || 2 * total_bytes(alike) < std::ranges::max(texts, {}, &Entry::bytes).bytes)
      continue;
    for (const Candidate& file : alike) {
      if (file.naming.purpose != Purpose::unnamed)
        std::ranges::find(texts, file.path, &Entry::path)->stray = Stray::none;
    }
  }
}

// Whether source files are the data, where they might be the scripts that made it.
bool is_source_code(const Candidates& texts, const Candidates& flawed) {
  const Candidates code = those_of(texts, [](const Candidate& file) { return file.stray == Stray::code; });
  const Candidates others = those_of(texts, [](const Candidate& file) { return file.stray == Stray::none; });
  const auto rival_count = std::ranges::count_if(
      others, [](const Candidate& file) { return !is_among(extension_of(file.path), "md rst html json"); });
  const int64_t rival_bytes =
      others.empty()
          ? total_bytes(those_of(flawed, [](const Candidate& file) { return file.stray == Stray::none; }))
          : total_bytes(others);
  return total_bytes(code) > rival_bytes && std::ssize(code) > 3 * rival_count &&
         !has_both_splits(with_namings(others, Content::text));
}

// A program has a test/ and a train.py without being split by them.
Candidates source_files(const Candidates& texts) {
  Candidates files = those_of(texts, [](const Candidate& file) { return file.stray != Stray::litter; });
  if (Candidates by_folder = with_namings(files, Content::text, NamedBy::folder); has_both_splits(by_folder))
    return by_folder;
  Candidates by_path = with_namings(
      those_of(files, [](const Candidate& file) { return file.stray != Stray::about; }), Content::text);
  const bool are_all_named = std::ranges::none_of(
      by_path, [](const Candidate& file) { return file.naming.purpose == Purpose::unnamed; });
  return are_all_named && has_both_splits(by_path) ? by_path : files;
}

// The files of one content, and how strongly they claim to be the folder's data.
struct Claim {
  enum Strength : uint8_t { none, strays, text, unnamed_binary, split_text, named_binary };

  Strength strength = none;
  Candidates files{};
  bool is_code = false;
};

Claim claim_of(Content content, Candidates files, const Candidates& flawed, bool ignores_names) {
  const bool is_text = content == Content::text;
  if (content == Content::images) {
    const auto is_archive = [](const Candidate& file) { return file.format == Format::cifar_archive; };
    if (!std::ranges::all_of(files, is_archive)) std::erase_if(files, is_archive);
  }
  if (files.empty()) return {};
  if (ignores_names) return {is_text ? Claim::text : Claim::unnamed_binary, files};
  if (is_text && is_source_code(files, flawed)) return {Claim::text, source_files(files), true};
  if (is_text) admit_paired_splits(files);

  Candidates data =
      with_namings(those_of(files, [](const Candidate& file) { return file.stray == Stray::none; }), content);
  if (!has_names(data))
    data = those_of(files, [](const Candidate& file) { return file.stray <= Stray::notes; });
  if (total_bytes(data) == 0 && !has_names(data) && !std::ranges::any_of(data, &Entry::is_pipe))
    return {Claim::strays, files};
  if (is_text) return {has_both_splits(data) ? Claim::split_text : Claim::text, data};
  return {has_names(data) ? Claim::named_binary : Claim::unnamed_binary, data};
}

// Those that would be data if they could be read: they have the data's extension, or stand for a whole split.
Candidates flawed_data(const Candidates& data, const Candidates& flawed, Content content) {
  std::set<std::string> extensions;
  std::set<Purpose> purposes;
  for (const Candidate& file : data) {
    extensions.insert(extension_of(file.path));
    purposes.insert(file.naming.purpose);
  }
  extensions.erase("");
  Candidates all = data;
  std::ranges::copy_if(flawed, std::back_inserter(all),
                       [](const Candidate& file) { return file.stray == Stray::none; });
  return those_of(with_namings(all, content), [&](const Candidate& file) {
    if (file.flaw.empty()) return false;
    const Purpose purpose = file.naming.purpose;
    return extensions.contains(extension_of(file.path)) ||
           (file.flaw != kNotText && purpose != Purpose::unnamed && !purposes.contains(purpose) &&
            name_splits({file.path}, Titles::possible).front().purpose == purpose);
  });
}

std::string reason_to_leave_out(const Candidate& file, Content content) {
  if (file.stray == Stray::litter) return "a backup or cache";
  if (!file.flaw.empty()) return file.flaw;
  if (content_of(file.format) != content)
    return fmt::format("not {}", kContentNames[static_cast<size_t>(content)]);
  if (file.format == Format::cifar_archive) return "an archive, beside unpacked images";
  return fmt::format("{}; split=tail reads every file",
                     file.stray == Stray::code ? "a script or configuration" : "about the data, by its name");
}

Claim strongest_claim(const Candidates& files, const Candidates& flawed, const Wanted& wanted,
                      const std::string& source) {
  std::array<Claim, kContentNames.size()> claims;
  for (const Content content : {Content::text, Content::tokens, Content::images}) {
    if ((wanted.format && content != content_of(*wanted.format)) ||
        (wanted.only_text && content != Content::text))
      continue;
    const auto holds_it = [&](const Candidate& file) {
      return file.flaw.empty() && content_of(file.format) == content;
    };
    claims[static_cast<size_t>(content)] =
        claim_of(content, those_of(files, holds_it), flawed, wanted.ignores_names);
  }
  const auto& [text, tokens, images] = claims;
  if (tokens.strength == images.strength && tokens.strength > text.strength) {
    throw UsageError(fmt::format("{} has both tokens ('{}') and images ('{}'); name one kind with a glob",
                                 source, tokens.files.front().path, images.files.front().path));
  }
  // Of equals, text comes last: it is also what lies beside tokens and images.
  return *std::ranges::max_element(claims.rbegin(), claims.rend(), {}, &Claim::strength);
}

}  // namespace

void refuse_flawed(const Entry& entry) {
  if (entry.flaw == kDamaged) recognise(entry.path);  // throws, with the place
  const bool has_remedy = entry.flaw.find(';') != std::string::npos;
  throw UsageError(fmt::format("{} is {}{}", named(entry.path), entry.flaw,
                               has_remedy ? ""
                               : entry.flaw == kNotText
                                   ? "; remove it, or give the type of its tokens, as in format=uint16"
                                   : "; mend or remove it"));
}

std::vector<Candidate> find_candidates(const std::vector<Entry>& entries, const Wanted& wanted,
                                       const std::string& source, Listing& listing) {
  Claim claim;
  Candidates files;
  if (entries.size() == 1) {
    claim.files = {lone_file(entries.front(), wanted)};
    listing.content = content_of(claim.files.front().format);
  } else {
    const bool has_bin =
        std::ranges::any_of(entries, [](const Entry& entry) { return extension_of(entry.path) == "bin"; });
    for (const Entry& entry : entries) files.push_back(inspect_entry(entry, wanted, !has_bin));
    if (!wanted.format && !wanted.only_text) admit_short_token_files(files);
    const Candidates flawed = those_of(files, [](const Candidate& file) { return !file.flaw.empty(); });
    claim = strongest_claim(files, flawed, wanted, source);
    if (claim.strength <= Claim::strays) {
      const Candidates rivals =
          those_of(flawed, [](const Candidate& file) { return file.stray != Stray::litter; });
      if (!rivals.empty()) refuse_flawed(std::ranges::max(rivals, {}, &Entry::bytes));
    }
    if (claim.strength == Claim::none) {
      throw UsageError(wanted.format == Format::bare_tokens
                           ? source + " has no .bin files to read in that format; name them with a glob"
                           : source + " has no text; give a file or folder with text in it");
    }
    listing.content = content_of(claim.files.front().format);
    if (!claim.is_code) {
      std::ranges::move(flawed_data(claim.files, flawed, listing.content), std::back_inserter(claim.files));
      if (!wanted.ignores_names) claim.files = with_namings(std::move(claim.files), listing.content);
    }
  }

  std::set<std::string> kept;
  for (Candidate& file : claim.files) {
    kept.insert(file.path);
    if (wanted.ignores_names) file.naming = {};
    // Among source files, or where every file is to be read, a JSON document is a text like the others.
    if ((claim.is_code || wanted.ignores_names) && !wanted.format && file.format == Format::json_lines &&
        extension_of(file.path) == "json")
      file.format = Format::text;
  }
  for (const Candidate& file : files) {
    if (!kept.contains(file.path))
      listing.left_out.push_back({file.path, reason_to_leave_out(file, listing.content)});
  }
  if (claim.is_code && !has_names(claim.files))
    listing.notes.emplace_back(
        "These are mostly source files, so all text is read, and no name sets a file apart.");
  return claim.files;
}

}  // namespace locogym::datasets
