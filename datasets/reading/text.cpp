#include "datasets/reading/text.hpp"

#include <fmt/format.h>

#include "datasets/reading/bytes.hpp"
#include "datasets/reading/json_lines.hpp"
#include "datasets/reading/recognise.hpp"
#include "locogym/error.hpp"
#include "locogym/files.hpp"

namespace locogym::datasets {

Texts read_texts(const std::vector<DataFile>& files, TextReading& reading) {
  Texts all;
  for (const auto& [file, format] : files) {
    std::string text = read_unpacked(file);
    if (const auto foreign = foreign_format(text))
      throw UsageError(fmt::format("{} is {}", named(file), *foreign));
    text = normalise_text(std::move(text), named(file));
    if (format == Format::json_lines || (reading.finds_json && looks_like_json_lines(text))) {
      std::string fields;
      RecordReader({reading.field}, file).read(text, [&](std::string_view field) {
        fields.append(field) += '\n';
      });
      text = std::move(fields);
      reading.found_json = true;
    } else if (reading.finds_json && !reading.unparsed_json && plain_name(file).ends_with(".json")) {
      reading.unparsed_json = file;
    }
    all.sizes.push_back(std::ssize(text));
    if (all.text.empty()) all.text.swap(text);  // saves copying what may be the only file
    all.text += text;
  }
  return all;
}

}  // namespace locogym::datasets
