#include "harness/studies/starter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "harness/base/installation.hpp"
#include "harness/plugins/catalogue.hpp"
#include "locogym/files.hpp"

namespace locogym {
namespace {

void write_new_file(const std::filesystem::path& file, std::string_view text) {
  std::FILE* stream = std::fopen(file.c_str(), "wx");
  if (stream == nullptr && errno == EEXIST) {
    throw UsageError(
        fmt::format("'{}' already exists and was left as it is; choose another name", file.string()));
  }
  if (stream == nullptr)
    throw UsageError(fmt::format("cannot write '{}': {}", file.string(), std::strerror(errno)));
  const bool is_written = std::fwrite(text.data(), 1, text.size(), stream) == text.size();
  if (std::fclose(stream) != 0 || !is_written) {
    throw std::runtime_error(fmt::format("cannot write '{}': {}", file.string(), std::strerror(errno)));
  }
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

// Its source, registered under `name`.
std::string copy_of_builtin(const std::string& builtin, const std::string& name) {
  const std::vector<std::string> names = builtin_strategy_names();
  if (std::ranges::count(names, builtin) == 0)
    throw UsageError(
        fmt::format("--from: there is no built-in strategy '{}'. {}", builtin, suggest(builtin, names)));
  const std::string text = read_bytes(
      Installation::shared() / "strategies" / (replaced(builtin, "-", "_") + ".cpp"), "source file");
  return replaced(
      replaced(text, fmt::format("_STRATEGY(\"{}\"", builtin), fmt::format("_STRATEGY(\"{}\"", name)),
      fmt::format("_MODULE(\"{}\"", builtin), fmt::format("_MODULE(\"{}\"", name));
}

}  // namespace

std::filesystem::path write_starter(const StarterRequest& request) {
  std::filesystem::path file = request.name;
  const Form form = form_of(request.name);
  if (form == Form::cpp && request.in_python)
    throw UsageError(fmt::format("'{}' is a C++ file; drop its extension, or --python", request.name));
  const std::string extension = request.in_python || form == Form::python ? ".py" : ".cpp";
  if (form != Form::cpp && form != Form::python) file += extension;
  const std::string name = file.stem();
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (name.empty() || std::isalnum(static_cast<unsigned char>(name.front())) == 0 ||
      !std::ranges::all_of(name, is_plain)) {
    throw UsageError(fmt::format(
        "'{}' cannot name a strategy; start with a letter or digit, and use only those, '-', '_' and '.'",
        request.name));
  }

  if (request.from.empty()) {
    const std::filesystem::path model =
        Installation::shared() / "strategies/templates" / ("strategy" + extension);
    write_new_file(file, replaced(read_bytes(model, "template"), "my-strategy", name));
  } else if (extension == ".cpp") {
    write_new_file(file, copy_of_builtin(request.from, name));
  } else {
    throw UsageError(fmt::format(
        "the built-in strategies are in C++, so --from cannot write '{}'; name a .cpp file", file.string()));
  }
  return file;
}

}  // namespace locogym
