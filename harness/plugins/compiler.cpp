#include "harness/plugins/compiler.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "build_info.hpp"
#include "harness/base/atomic_file.hpp"
#include "harness/base/child_process.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/json_input.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/base/text.hpp"
#include "harness/plugins/loader.hpp"
#include "harness/plugins/toolchain.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDependencyFile = "dependencies";

void add_part(Sha256& key, std::string_view part) { key.add(fmt::format("{}:", part.size())).add(part); }

// A sandboxed build is kept apart, since the other kind may have read any file.
std::string cache_key(const std::string& text, bool sandbox) {
  Sha256 key;
  add_part(key, fmt::format("{} {} {} {}", LOCOGYM_DETAIL_STAMP, build_info::kCompilerVersion,
                            fs::file_size(find_compiler()), sandbox));
  for (const std::string& argument : compiler_command({}).arguments) add_part(key, argument);
  const std::set<fs::path> installed(fs::recursive_directory_iterator(Installation::headers() / "locogym"),
                                     {});
  for (const fs::path& header : installed) {
    if (fs::is_regular_file(header)) add_part(key, read_bytes(header, "header"));
  }
  add_part(key, text);
  return key.hex();
}

fs::path library_cache() {
  fs::path folder = cache_folder() / "plugins";
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw UsageError(
        fmt::format("cannot make the cache '{}': {}. Set XDG_CACHE_HOME to a folder that you can write.",
                    folder.string(), error.message()));
  }
  return folder;
}

// The compiler reads a copy of `text`, which is what was hashed, and is told the author's name for it.
Finished run_compiler(const fs::path& name, const std::string& text, const TemporaryFolder& work,
                      const char* listing_flag, const fs::path& output) {
  const fs::path copy = work.write("source", fmt::format("#line 1 {:?}\n{}", name.string(), text));
  Command command = compiler_command({"-I", Installation::headers(), "-iquote",
                                      fs::absolute(name).parent_path(), listing_flag, "-MT", "plugin", "-MF",
                                      work.path() / kDependencyFile, "-x", "c++", copy, "-o", output});
  command.environment["TMPDIR"] = work.path();
  return run_to_end(command);
}

Finished compile_trusted(const fs::path& name, const std::string& text, const TemporaryFolder& work,
                         const fs::path& output) {
  return run_compiler(name, text, work, "-MMD", output);
}

// The prerequisites of a rule for make, as the compiler writes one.
std::vector<std::string> prerequisites_in(std::string_view rule) {
  std::vector<std::string> names(1);
  for (size_t i = rule.find(':') + 1; i < rule.size(); ++i) {
    const std::string_view pair = rule.substr(i, 2);
    if (pair == "\\ " || pair == "\\#" || pair == "\\:" || pair == "$$") {
      names.back() += rule[++i];
    } else if (rule[i] == ' ' || rule[i] == '\n' || pair == "\\\n") {
      names.emplace_back();
    } else {
      names.back() += rule[i];
    }
  }
  std::erase(names, "");
  return names;
}

// The user's headers that the compiler read. A sandboxed one sees none, and leaves no list.
std::vector<std::string> headers_read(const TemporaryFolder& work, const Code& code) {
  std::vector<std::string> names;
  if (code.sandboxed) return names;
  for (const std::string& path :
       prerequisites_in(read_bytes(work.path() / kDependencyFile, "compiler's list"))) {
    if (!path.starts_with(work.path().string()) && !path.starts_with(Installation::headers().string()))
      names.push_back(code.name_of(path));
  }
  return names;
}

FileHashes hashes_of(const std::vector<std::string>& headers, const Code& code) {
  FileHashes hashes;
  for (const std::string& name : headers) hashes[name] = code.present_hash(name);
  return hashes;
}

std::string text_of(const std::string& bytes, const std::string& name) {
  return normalise_text(bytes, fmt::format("source file '{}'", name));
}

std::optional<std::vector<std::string>> preprocess(const std::string& text, const Code& code) {
  const TemporaryFolder work;
  if (!run_compiler(code.file, text, work, "-MM", work.path() / "nothing").exit.succeeded())
    return std::nullopt;
  return headers_read(work, code);
}

// The libraries that one text has given. Each is named by the content of the headers that it was built from,
// and the list of those is the latest build's.
class CachedBuilds {
 public:
  CachedBuilds(const std::string& text, const Code& code)
      : text_(text), code_(code), stem_(library_cache() / cache_key(text, code.sandboxed)) {}

  [[nodiscard]] fs::path folder() const { return stem_.parent_path(); }
  [[nodiscard]] fs::path lock_file() const { return stem_.string() + ".lock"; }

  [[nodiscard]] std::optional<PluginFile> find() const {
    if (!fs::exists(list())) return std::nullopt;
    std::optional names = read_json(list(), "the cache's file").get<std::vector<std::string>>();
    // A header may have appeared since, and be found first. The preprocessor takes a second to tell, which a
    // source that stands alone is spared.
    if (!code_.sandboxed && (!names->empty() || text_.find("__has_include") != std::string::npos))
      names = preprocess(text_, code_);
    if (!names) return std::nullopt;
    const FileHashes headers = hashes_of(*names, code_);
    return fs::exists(library_of(headers)) ? std::optional(file_of(headers)) : std::nullopt;
  }

  [[nodiscard]] PluginFile keep(const fs::path& built, const std::vector<std::string>& names) const {
    const FileHashes headers = hashes_of(names, code_);
    fs::rename(built, library_of(headers));
    write_whole_file(list(), dump(names));
    return file_of(headers);
  }

 private:
  [[nodiscard]] fs::path list() const { return stem_.string() + ".headers"; }
  [[nodiscard]] fs::path library_of(const FileHashes& headers) const {
    return fmt::format("{}-{:.16}.so", stem_.string(), Sha256().add(dump(headers)).hex());
  }
  [[nodiscard]] PluginFile file_of(const FileHashes& headers) const {
    code_.read->add(headers);
    return {library_of(headers), code_};
  }

  std::string text_;
  Code code_;
  fs::path stem_;
};

// A time in the future is a wrong clock's, and no edit.
bool was_edited_since(const fs::path& file, fs::file_time_type moment) {
  const fs::file_time_type edited = fs::last_write_time(file);
  return edited > moment && edited <= fs::file_time_type::clock::now();
}

PluginFile build_library(const std::string& name, const std::string& text, const Code& code,
                         SandboxedCompiler in_sandbox) {
  const CachedBuilds builds(text, code);
  if (const auto found = builds.find()) return *found;
  // The ranks of one job all get here at once. Without the lock they would only waste time.
  const Descriptor lock(open(builds.lock_file().c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600));
  flock(lock.number(), LOCK_EX);
  if (const auto found = builds.find()) return *found;

  // The headers are hashed after the compiler has read them, so it starts again if one was edited meanwhile.
  while (true) {
    const TemporaryFolder work(builds.folder());
    const fs::path output = work.write("plugin.so", "");
    const fs::file_time_type began = fs::last_write_time(output);
    print_message("compiling " + name);
    const Finished compiler =
        (in_sandbox != nullptr ? in_sandbox : compile_trusted)(name, text, work, output);
    if (!compiler.exit.succeeded()) {
      throw UsageError(fmt::format("'{}' does not compile; the compiler {}:\n{}", name,
                                   compiler.exit.describe(), compiler.output));
    }
    const std::vector<std::string> headers = headers_read(work, code);
    const auto was_edited = [&](const std::string& header) {
      return was_edited_since(code.file.parent_path() / header, began);
    };
    if (std::ranges::any_of(headers, was_edited)) continue;
    fmt::print(stderr, "{}", printable(compiler.output, /*keep_lines=*/true));
    return builds.keep(output, headers);
  }
}

}  // namespace

Form form_of(const std::string& name) {
  static const std::map<std::string, Form> forms{{".cpp", Form::cpp},   {".cc", Form::cpp},
                                                 {".cxx", Form::cpp},   {".so", Form::library},
                                                 {".py", Form::python}, {".json", Form::json}};
  if (std::error_code absent; name.starts_with(kHubPrefix) && !fs::exists(name, absent)) return Form::hub;
  std::string extension = fs::path(name).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto found = forms.find(extension);
  return found == forms.end() ? Form::other : found->second;
}

std::string read_source(const std::string& name, std::string_view what) {
  constexpr uintmax_t kMostBytes = 16'000'000;
  require_small_file(name, what, kMostBytes, "Keep data in a file of its own.");
  return read_bytes(name, what);
}

FileHashes present_headers(const Code& code) {
  const std::string text = text_of(read_source(code.file, "source file"), code.file);
  return hashes_of(preprocess(text, code).value_or(std::vector<std::string>()), code);
}

PluginFile plugin_file(const std::string& name, SandboxedCompiler in_sandbox) {
  const bool is_source = form_of(name) == Form::cpp;
  const std::string bytes = is_source ? read_source(name, "source file") : read_bytes(name, "plugin");
  const Code code{
      .sha256 = Sha256().add(bytes).hex(), .file = fs::absolute(name), .sandboxed = in_sandbox != nullptr};
  PluginFile file{code.file, code};
  if (is_source) file = build_library(name, text_of(bytes, name), code, in_sandbox);
  require_compatible_plugin(is_source ? read_bytes(file.library, "plugin") : bytes, name);
  return file;
}

}  // namespace locogym
