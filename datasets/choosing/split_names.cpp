#include "datasets/choosing/split_names.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "datasets/reading/recognise.hpp"

namespace locogym::datasets {
namespace {

constexpr std::string_view kFillers = "of part shard chunk batch set split data dataset text raw";

// One folder or file name in a path.
struct NamePart {
  Purpose purpose = Purpose::unnamed;
  std::string pattern;       // its folder and its other words, which the names of sibling splits share
  bool is_plain = false;     // it has no other words
  bool is_affix = false;     // as "wiki_test", where a title would have spaces or words on both sides
  bool has_subject = false;  // it has other words than an article
};

std::string_view without_extension(std::string_view name) {
  for (const std::string_view packing : {".gz", ".GZ", ".zst", ".zstd", ".xz", ".bz2"}) {
    if (name.ends_with(packing)) name.remove_suffix(packing.size());
  }
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return name;
  const auto names_split = [](const std::string& word) { return purpose_of_word(word) != Purpose::unnamed; };
  return std::ranges::any_of(words_of(name.substr(dot)), names_split) ? name : name.substr(0, dot);
}

NamePart read_name(std::string_view name, std::string_view folder, Titles titles) {
  std::vector<std::string> words = words_of(name);
  std::erase_if(words, [](const std::string& word) { return is_among(word, kFillers); });
  NamePart part{.pattern = std::string(folder), .is_plain = true};
  for (const std::string& word : words) {
    if (const Purpose purpose = purpose_of_word(word); purpose != Purpose::unnamed) {
      part.purpose = purpose;
      part.is_affix = (&word == &words.front() || &word == &words.back()) && name.find(' ') == name.npos;
    } else {
      part.pattern += word + " ";
      part.is_plain = false;
      part.has_subject |= !is_among(word, "a an the");
    }
  }
  // As CIFAR-10 and MNIST name theirs.
  if (name.starts_with("data_batch_") && part.purpose == Purpose::unnamed && titles == Titles::impossible)
    part.purpose = Purpose::training;
  if (name.starts_with("t10k")) part.purpose = Purpose::test;
  return part;
}

std::vector<NamePart> read_path(std::string_view path, Titles titles) {
  std::vector<NamePart> parts;
  size_t start = 0;
  for (size_t slash = 0; (slash = path.find('/', start)) != std::string_view::npos; start = slash + 1)
    parts.push_back(read_name(path.substr(start, slash - start), path.substr(0, start), titles));
  parts.push_back(read_name(without_extension(path.substr(start)), path.substr(0, start), titles));
  return parts;
}

size_t shared_folder_length(const std::vector<std::string>& paths) {
  std::string_view shared = paths.front();
  for (const std::string& path : paths)
    shared = shared.substr(0, std::ranges::mismatch(shared, path).in1 - shared.begin());
  return shared.rfind('/') + 1;
}

// `siblings` are the purposes of all names with its pattern, its own included.
bool is_evident(const NamePart& part, const std::set<Purpose>& siblings, Titles titles) {
  if (part.is_plain || (titles == Titles::impossible && is_held_out(part.purpose))) return true;
  const size_t named_siblings = siblings.size() - siblings.count(Purpose::unnamed);
  return part.has_subject &&
         (named_siblings > 1 || (siblings.size() > 1 && part.is_affix && is_held_out(part.purpose)));
}

}  // namespace

Purpose purpose_of_word(std::string_view word) {
  for (const std::string_view ending : {"set", "data"}) {
    if (word.ends_with(ending)) word.remove_suffix(ending.size());
  }
  if (is_among(word, "train training trainval")) return Purpose::training;
  if (is_among(word, "val valid validation validate dev devel")) return Purpose::validation;
  if (is_among(word, "eval evaluation heldout holdout")) return Purpose::evaluation;
  return is_among(word, "test testing devtest") ? Purpose::test : Purpose::unnamed;
}

std::vector<std::string> words_of(std::string_view name) {
  constexpr size_t kShortestHash = 8;
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c >= 128; };
  std::vector<std::string> words;
  for (size_t i = 0; i < name.size();) {
    const size_t hex = std::min(name.find_first_not_of("0123456789abcdef", i), name.size()) - i;
    if (hex >= kShortestHash && (i == 0 || !is_letter(name[i - 1])) &&
        (i + hex == name.size() || !is_letter(name[i + hex]))) {
      i += hex;
      continue;
    }
    std::string word;
    for (bool ends = false; !ends && i < name.size(); ++i) {
      const auto c = static_cast<unsigned char>(name[i]);
      if (is_letter(c)) word += static_cast<char>(std::tolower(c));
      const bool precedes_capital = i + 1 < name.size() && name[i + 1] >= 'A' && name[i + 1] <= 'Z';
      ends = !is_letter(c) || (std::islower(c) != 0 && precedes_capital);
    }
    if (word == "out" && !words.empty() && is_among(words.back(), "held hold")) {
      words.back() += word;
    } else if (!word.empty()) {
      words.push_back(std::move(word));
    }
  }
  return words;
}

std::vector<Naming> name_splits(const std::vector<std::string>& paths, Titles titles) {
  if (paths.empty()) return {};
  const size_t shared_length = shared_folder_length(paths);
  std::vector<std::vector<NamePart>> parts;
  std::map<std::string, std::set<Purpose>> purposes_by_pattern;
  for (const std::string& path : paths) {
    for (const NamePart& part :
         parts.emplace_back(read_path(std::string_view(path).substr(shared_length), titles)))
      purposes_by_pattern[part.pattern].insert(part.purpose);
  }

  std::vector<Naming> namings(paths.size());
  std::vector<Purpose> affixes(paths.size(), Purpose::unnamed);
  for (size_t i = 0; i < paths.size(); ++i) {
    for (const NamePart& part : parts[i]) {
      if (part.purpose == Purpose::unnamed) continue;
      namings[i].mentioned = part.purpose;
      if (part.is_affix) affixes[i] = part.purpose;
      if (is_evident(part, purposes_by_pattern[part.pattern], titles)) namings[i].purpose = part.purpose;
    }
  }

  const auto is_named = [](Purpose purpose) { return purpose != Purpose::unnamed; };
  const auto is_training = [](Purpose purpose) { return purpose == Purpose::training; };
  const bool has_named = std::ranges::any_of(namings, is_named, &Naming::purpose);
  const bool has_training = std::ranges::any_of(namings, is_training, &Naming::purpose);
  const bool all_mention_splits = std::ranges::all_of(namings, is_named, &Naming::mentioned) &&
                                  std::ranges::any_of(namings, is_training, &Naming::mentioned) &&
                                  std::ranges::any_of(namings, is_held_out, &Naming::mentioned);
  for (size_t i = 0; i < paths.size(); ++i) {
    if (is_named(namings[i].purpose)) continue;
    if (is_held_out(affixes[i]) ? has_named : has_training) namings[i].purpose = affixes[i];
    if (all_mention_splits) namings[i].purpose = namings[i].mentioned;
  }
  return namings;
}

}  // namespace locogym::datasets
