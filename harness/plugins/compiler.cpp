#include "harness/plugins/compiler.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "build_info.hpp"
#include "harness/base/child_process.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/base/text.hpp"
#include "harness/plugins/loader.hpp"
#include "harness/plugins/source_hash.hpp"
#include "harness/plugins/toolchain.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {
namespace {

namespace fs = std::filesystem;

void add_part(Sha256& key, std::string_view part) { key.add(fmt::format("{}:", part.size())).add(part); }

// A sandboxed build is kept apart, since the other kind may have read any file.
std::string cache_key(const std::string& text, const fs::path& file, bool sandbox) {
  Sha256 key;
  add_part(key, fmt::format("{} {} {} {}", LOCOGYM_DETAIL_STAMP, build_info::kCompilerVersion,
                            fs::file_size(find_compiler()), sandbox));
  for (const std::string& argument : compiler_command({}).arguments) add_part(key, argument);
  const std::set<fs::path> installed(fs::recursive_directory_iterator(Installation::headers() / "locogym"),
                                     {});
  for (const fs::path& header : installed) {
    if (fs::is_regular_file(header)) add_part(key, read_bytes(header, "header"));
  }
  add_part(key, source_hash(file, text, sandbox));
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
Finished compile_trusted(const fs::path& name, const std::string& text, const TemporaryFolder& work,
                         const fs::path& output) {
  const fs::path copy = work.write("source", fmt::format("#line 1 {:?}\n{}", name.string(), text));
  Command command = compiler_command({"-I", Installation::headers(), "-iquote",
                                      fs::absolute(name).parent_path(), "-x", "c++", copy, "-o", output});
  command.environment["TMPDIR"] = work.path();
  return run_to_end(command);
}

fs::path build_library(const std::string& name, const std::string& text, SandboxedCompiler in_sandbox) {
  const fs::path cache = library_cache();
  const std::string key = cache_key(text, name, in_sandbox != nullptr);
  fs::path library = cache / (key + ".so");
  if (fs::exists(library)) return library;
  // The ranks of one job all get here at once. Without the lock they would only waste time.
  const Descriptor lock(open((cache / (key + ".lock")).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600));
  flock(lock.number(), LOCK_EX);
  if (fs::exists(library)) return library;

  const TemporaryFolder work(cache);
  const fs::path output = work.write("plugin.so", "");
  fmt::print(stderr, "compiling {}\n", printable(name));
  const Finished compiler = (in_sandbox != nullptr ? in_sandbox : compile_trusted)(name, text, work, output);
  std::error_code ignored;
  if (compiler.exit.succeeded()) fs::rename(output, library);
  fs::remove(cache / (key + ".lock"), ignored);
  if (!compiler.exit.succeeded()) {
    throw UsageError(fmt::format("'{}' does not compile; the compiler {}:\n{}", name,
                                 compiler.exit.describe(), compiler.output));
  }
  fmt::print(stderr, "{}", printable(compiler.output, /*keep_lines=*/true));
  return library;
}

}  // namespace

Form form_of(const std::string& name) {
  static const std::map<std::string, Form> forms{{".cpp", Form::cpp},   {".cc", Form::cpp},
                                                 {".cxx", Form::cpp},   {".so", Form::library},
                                                 {".py", Form::python}, {".json", Form::json}};
  std::string extension = fs::path(name).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto found = forms.find(extension);
  return found == forms.end() ? Form::other : found->second;
}

std::string read_source(const std::string& name, std::string_view what) {
  constexpr uintmax_t kMostBytes = 16'000'000;
  std::error_code unknown;
  if (const uintmax_t size = fs::file_size(name, unknown); !unknown && size > kMostBytes) {
    throw UsageError(fmt::format("{} '{}' has {} bytes; the limit is {}. Keep data in a file of its own.",
                                 what, name, size, kMostBytes));
  }
  return read_bytes(name, what);
}

PluginFile plugin_file(const std::string& name, SandboxedCompiler in_sandbox) {
  const bool is_source = form_of(name) == Form::cpp;
  const std::string bytes = is_source ? read_source(name, "source file") : read_bytes(name, "plugin");
  const fs::path library =
      is_source
          ? build_library(name, normalise_text(bytes, fmt::format("source file '{}'", name)), in_sandbox)
          : fs::absolute(name);
  require_compatible_plugin(is_source ? read_bytes(library, "plugin") : bytes, name);
  return {library, is_source ? source_hash(name, bytes, in_sandbox != nullptr) : Sha256().add(bytes).hex()};
}

}  // namespace locogym
