#include "harness/run/former_source_hash.hpp"

#include <set>
#include <sstream>

#include "harness/plugins/compiler.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {
namespace {

using Paths = std::set<std::filesystem::path>;

Paths header_in(const std::string& line, const std::filesystem::path& folder) {
  const size_t open = line.find('"');
  if (open == std::string::npos || line.find("include") > open) return {};
  return {folder / line.substr(open + 1, line.find('"', open + 1) - open - 1)};
}

// The files that `import a.b, c` or `from a import b` may mean. A package counts whole.
Paths modules_in(const std::string& line, const std::filesystem::path& folder) {
  Paths files;
  std::istringstream words(line);
  std::string keyword;
  if (!(words >> keyword) || (keyword != "import" && keyword != "from")) return files;
  for (std::string item; std::getline(words >> std::ws, item, ',');) {
    const std::string name = item.substr(0, item.find_first_of(". \t\r;#/"));
    if (name.empty()) break;
    files.insert(folder / (name + ".py"));
    std::error_code absent;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder / name, absent)) {
      if (entry.path().extension() == ".py") files.insert(entry.path());
    }
    if (keyword == "from") break;
  }
  return files;
}

}  // namespace

std::string former_source_hash(const std::filesystem::path& path, const std::string& bytes, bool sandbox) {
  Sha256 hash;
  hash.add(bytes);
  if (sandbox) return hash.hex();
  const bool is_python = form_of(path) == Form::python;
  const std::filesystem::path home = std::filesystem::absolute(path).parent_path();
  Paths seen{std::filesystem::weakly_canonical(path)};
  std::vector<std::pair<std::filesystem::path, std::string>> unread{
      {home, normalise_text(bytes, "'" + path.string() + "'")}};
  while (!unread.empty()) {
    const auto [folder, text] = std::move(unread.back());
    unread.pop_back();
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      for (const auto& named : is_python ? modules_in(line, home) : header_in(line, folder)) {
        std::error_code absent;
        const std::filesystem::path file = std::filesystem::canonical(named, absent);
        if (absent || !std::filesystem::is_regular_file(file) || !seen.insert(file).second) continue;
        hash.add(Sha256()
                     .add(unread.emplace_back(file.parent_path(), read_bytes(file, "source file")).second)
                     .hex());
      }
    }
  }
  return hash.hex();
}

}  // namespace locogym
