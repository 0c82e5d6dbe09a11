#include "datasets/reading/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "datasets/reading/documents.hpp"
#include "datasets/reading/progress.hpp"
#include "datasets/reading/recognise.hpp"
#include "datasets/reading/text_cache.hpp"
#include "datasets/reading/tokenizing.hpp"
#include "harness/base/messages.hpp"
#include "locogym/error.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym::datasets {
namespace {

constexpr int64_t kByteValues = 256;

bool is_streamed(const DataFile& file) {
  return file.format == Format::table || packing_of_file(file.path) > Packing::gzip;
}

// Goes through the files once, and writes the index of what it has read:
//   sizes, has_records, unparsed_json, vocabulary: as in Texts;  width: the bytes of a token;
//   names: of the domains, by number;  hashes: of their bytes;
//   stretches: [domain, tokens] for each part of the content, in order.
// Without a domain_field there is one domain, with an empty name.
class Conversion {
 public:
  Conversion(const std::vector<DataFile>& files, const TextReading& reading)
      : files_(files), reading_(reading) {}

  // `write` is given the content. Between calls it holds about `most_held` bytes.
  Json to_bytes(size_t most_held, const std::function<void(std::string&)>& write) {
    std::vector<std::string> held;
    std::vector<Sha256> hashes;
    size_t held_bytes = 0;
    const auto write_held = [&] {
      for (size_t domain = 0; domain < held.size(); ++domain) {
        if (held[domain].empty()) continue;
        hashes[domain].add(held[domain]);
        index_["stretches"].push_back({domain, held[domain].size()});
        write(held[domain]);
        std::string().swap(held[domain]);
      }
      held_bytes = 0;
    };
    for (const DataFile& file : files_) {
      size_t size = 0;
      read_as_bytes(file, [&](std::string text, std::string_view name) {
        const size_t domain = number_of(name);
        held.resize(numbers_.size());
        hashes.resize(numbers_.size());
        size += text.size();
        held_bytes += text.size();
        progress_.add(file, text.size());
        if (held[domain].empty()) held[domain].swap(text);  // saves copying what may be the only file
        held[domain] += text;
        if (held_bytes > most_held) write_held();
      });
      index_["sizes"].push_back(size);
    }
    write_held();
    for (Sha256& hash : hashes) index_["hashes"].push_back(hash.hex());
    return index_;
  }

  Json to_tokens(int output) {
    Tokenizing tokenizing({"write_by_domain", *reading_.tokenizer, std::to_string(files_.size())}, output);
    RecordRules rules = reading_.rules;
    rules.replaces_lone_surrogates = true;
    for (int64_t number = 0; const DataFile& file : files_) {
      DocumentReader reader(file, reading_.finds_json, rules);
      note_kind(file, reader.has_records());
      reader.read([&](const Piece& piece) {
        tokenizing.add(number, static_cast<int64_t>(number_of(piece.domain)), piece);
        progress_.add(file, piece.text.size());
      });
      ++number;
    }
    index_.update(tokenizing.finish());
    return index_;
  }

 private:
  void read_as_bytes(const DataFile& file,
                     const std::function<void(std::string, std::string_view domain)>& take) {
    const bool is_known = file.format != Format::text || !reading_.finds_json;
    if (is_streamed(file) && (is_known ? file.format != Format::text : looks_like_records(file.path))) {
      note_kind(file, /*has_records=*/true);
      DocumentReader(file, reading_.finds_json, reading_.rules).read([&](const Piece& record) {
        take(std::string(record.text) + '\n', record.domain);
      });
      return;
    }
    std::string text = read_unpacked(file.path);
    if (const auto foreign = foreign_format(text))
      throw UsageError(fmt::format("{} is {}", named(file.path), *foreign));
    text = normalise_text(std::move(text), named(file.path));
    const bool has_records = is_known ? file.format != Format::text : looks_like_json_lines(text);
    note_kind(file, has_records);
    if (has_records) {
      RecordReader(reading_.rules, file.path).read(text, [&](const Record& record) {
        take(record.text + '\n', record.domain);
      });
    } else {
      require_no_domain_field(reading_.rules, file.path);
      take(std::move(text), "");
    }
  }

  [[nodiscard]] bool looks_like_records(const std::filesystem::path& file) const {
    try {
      return DocumentReader({file, Format::text}, /*finds_json=*/true, reading_.rules).has_records();
    } catch (const UsageError&) {
      return false;  // plain text need not be Unicode, and its reader finds any other fault again
    }
  }

  void note_kind(const DataFile& file, bool has_records) {
    if (has_records) index_["has_records"] = true;
    if (!has_records && reading_.finds_json && plain_name(file.path).ends_with(".json"))
      index_.emplace("unparsed_json", file.path);
  }

  size_t number_of(std::string_view domain) {
    constexpr size_t kMostDomains = 65536;
    if (const auto known = numbers_.find(domain); known != numbers_.end()) return known->second;
    if (numbers_.size() == kMostDomains) {
      throw UsageError(fmt::format("the field '{}' has more than {} values; name one that groups the records",
                                   reading_.rules.domain_field, kMostDomains));
    }
    index_["names"].push_back(domain);
    return numbers_.emplace(domain, numbers_.size()).first->second;
  }

  const std::vector<DataFile>& files_;
  const TextReading& reading_;
  std::map<std::string, size_t, std::less<>> numbers_;
  ReadingProgress progress_;
  Json index_{
      {"vocabulary", kByteValues}, {"width", 1}, {"names", Json::array()}, {"stretches", Json::array()}};
};

// `contents` has the bytes of each of the index's stretches.
Texts assemble(const Json& index, const std::vector<Bytes>& contents, const std::string& source,
               bool by_field) {
  std::map<std::string, size_t> in_order;
  for (const std::string name : index["names"]) in_order.emplace(name, in_order.size());
  std::vector<std::vector<Bytes>> by_domain(in_order.size());
  for (size_t i = 0; i < contents.size(); ++i) by_domain.at(index["stretches"][i][0]).push_back(contents[i]);

  Texts texts{.tokens = {},
              .vocabulary = index["vocabulary"],
              .hash = "",
              .sizes = index["sizes"],
              .domains = {},
              .has_records = index.value("has_records", false),
              .unparsed_json = index.value("unparsed_json", "")};
  for (const auto& [name, number] : in_order) {
    const int64_t before = texts.tokens.size();
    for (const Bytes& part : by_domain[number]) texts.tokens.append({source, part, index["width"]});
    if (by_field) texts.domains.push_back({name, texts.tokens.size() - before});
    if (index.contains("hashes")) texts.hash += index["hashes"][number].get<std::string>();
  }
  if (!index.contains("hashes")) texts.hash = texts.tokens.survey(texts.vocabulary).hash;
  return texts;
}

Converted through_the_cache(const std::vector<DataFile>& files, const TextReading& reading) {
  constexpr size_t kMostHeld = size_t{8} << 20U;
  Json settings{reading.rules.field, reading.rules.domain_field, reading.finds_json,
                reading.tokenizer.has_value()};
  std::vector<std::filesystem::path> sources;
  for (const auto& [path, format] : files) {
    sources.push_back(path);
    settings.push_back(format);
  }
  if (reading.tokenizer) std::ranges::copy(tokenizer_files(*reading.tokenizer), std::back_inserter(sources));
  return cached_conversion(settings, sources, [&](int output, const std::filesystem::path& folder) {
    print_message(fmt::format("{} '{}'{} into '{}', once", reading.tokenizer ? "tokenizing" : "converting",
                              files.front().path.string(),
                              files.size() > 1 ? fmt::format(" and {} more", files.size() - 1) : "",
                              folder.string()));
    Conversion conversion(files, reading);
    return reading.tokenizer ? conversion.to_tokens(output)
                             : conversion.to_bytes(kMostHeld, std::bind_front(write_to_cache, output));
  });
}

}  // namespace

Texts read_texts(const std::vector<DataFile>& files, const TextReading& reading) {
  Json index;
  std::vector<Bytes> contents;
  if (reading.tokenizer || std::ranges::any_of(files, is_streamed)) {
    auto [rest, stored] = through_the_cache(files, reading);
    index = std::move(stored);
    for (const Json& stretch : index["stretches"]) {
      const size_t bytes = stretch[1].get<size_t>() * index["width"].get<size_t>();
      contents.push_back({rest.view.substr(0, bytes), rest.owner});
      rest.view.remove_prefix(contents.back().view.size());
    }
  } else {
    index = Conversion(files, reading).to_bytes(SIZE_MAX, [&](std::string& text) {
      const auto kept = std::make_shared<std::string>(std::move(text));
      contents.push_back({*kept, kept});
    });
  }
  return assemble(index, contents, named(files.front().path), !reading.rules.domain_field.empty());
}

}  // namespace locogym::datasets
