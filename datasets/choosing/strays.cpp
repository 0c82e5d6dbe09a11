#include "datasets/choosing/strays.hpp"

#include <algorithm>

#include "datasets/choosing/split_names.hpp"
#include "datasets/reading/recognise.hpp"

namespace locogym::datasets {
namespace {

constexpr std::string_view kCodeExtensions =
    "py pyi pyx ipynb sh bash zsh bat cmd ps1 sbatch slurm pl rb r jl m lua awk sed sql c h cc cpp cxx hpp "
    "cu "
    "cuh rs go java kt scala swift js jsx ts tsx php css cmake mk toml yaml yml ini cfg conf lock";
constexpr std::string_view kCodeNames = "makefile gnumakefile dockerfile justfile snakefile cmakelists";
constexpr std::string_view kAboutExtensions =
    "md5 sha1 sha256 sha512 md5sum sha1sum sha256sum sha512sum sfv sig asc cff bib dvc log idx vocab";
constexpr std::string_view kLitterExtensions =
    "pyc pyo pkl pickle bak orig swp tmp partial crdownload metadata incomplete";
// As the whole name without its digits, so that "SHA256.txt" is "sha".
constexpr std::string_view kAboutNames =
    "copying copyright notice citation authors contributors contributing changelog manifest requirements "
    "version datacard datasetcard datasheet metadata datasetinfo vocab merges nohup sha md shasum mdsum";
// As one of at most two words, as in "LICENSE-MIT" or "file_checksums"; a longer name may be a title.
constexpr std::string_view kAboutWords =
    "license licence licenses licences unlicense checksum checksums sums shasums shasum";
// As the last word of a JSON or token file, or after a split's name, as in "train_log.txt".
constexpr std::string_view kMetadataWords =
    "info infos meta metadata config configs args state stats statistics metrics results scores log notes "
    "manifest index idx offsets lengths mask labels vocab tokenizer map dict schema croissant model weights "
    "embeddings";

bool is_about_the_data(const std::vector<std::string>& words, const std::string& extension) {
  if (is_among(extension, kAboutExtensions)) return true;
  std::string joined;
  for (const std::string& word : words) joined += word;
  if (words.empty()) return false;
  if (joined.starts_with("readme") || is_among(joined, kAboutNames)) return true;
  const auto has = [&](auto predicate) { return std::ranges::any_of(words, predicate); };
  if (words.size() <= 2 && has([](const std::string& word) { return is_among(word, kAboutWords); }))
    return true;
  return is_among(words.back(), kMetadataWords) &&
         (is_among(extension, "json npy bin") ||
          (words.size() == 2 && purpose_of_word(words.front()) != Purpose::unnamed));
}

}  // namespace

std::string extension_of(const std::filesystem::path& file) {
  const std::string name = plain_name(file);
  const size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(dot + 1);
}

Stray stray_kind(const std::filesystem::path& file) {
  const std::string name = plain_name(file);
  const std::string extension = extension_of(file);
  const std::string stem = name.substr(0, name.rfind('.'));
  if (is_among(extension, kLitterExtensions) || name.ends_with('~') ||
      std::ranges::any_of(file, [](const auto& part) { return part == "__pycache__" || part == "__MACOSX"; }))
    return Stray::litter;
  if (is_among(extension, kCodeExtensions) || is_among(stem, kCodeNames)) return Stray::code;
  if (is_about_the_data(words_of(stem), extension)) return Stray::about;
  return is_among(stem, "notes note todo about info description sources") ? Stray::notes : Stray::none;
}

}  // namespace locogym::datasets
