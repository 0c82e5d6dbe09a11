#include "harness/plugins/compiler.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <sstream>

#include "build_info.hpp"
#include "harness/plugins/child_process.hpp"
#include "harness/plugins/installation.hpp"
#include "harness/plugins/loader.hpp"
#include "harness/plugins/source_hash.hpp"
#include "harness/plugins/temporary_folder.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"
#include "results/table.hpp"

namespace locogym {
namespace {

namespace fs = std::filesystem;

// $LOCOGYM_CXX, or else the compiler that built locogym.
fs::path find_compiler() {
  const char* chosen = std::getenv("LOCOGYM_CXX");
  fs::path path = chosen != nullptr && *chosen != '\0' ? chosen : Installation::locate(build_info::kCompiler);
  if (access(path.c_str(), X_OK) != 0) {
    throw UsageError(fmt::format("there is no C++ compiler at '{}'; set LOCOGYM_CXX to the full path of one",
                                 path.string()));
  }
  return fs::absolute(path);
}

std::vector<std::string> torch_includes() {
  std::vector<std::string> folders;
  std::istringstream list(build_info::kTorchIncludes);
  for (std::string folder; std::getline(list, folder, ';');) {
    // Naming the compiler's own folder would break the order of its #include_next.
    if (folder != "/usr/include") folders.push_back(Installation::locate(folder));
  }
  return folders;
}

// It links nothing: whichever program loads the library already holds liblocogym, LibTorch and fmt.
std::vector<std::string> compiler_arguments() {
  std::vector<std::string> arguments{find_compiler(),
                                     "-std=c++20",
                                     "-O2",
                                     "-Wall",
                                     "-Wno-psabi",
                                     "-pipe",
                                     "-shared",
                                     "-fPIC",
                                     "-fvisibility-inlines-hidden",
                                     "-fno-semantic-interposition",
                                     fmt::format("-D_GLIBCXX_USE_CXX11_ABI={}", _GLIBCXX_USE_CXX11_ABI)};
  for (const std::string& folder : torch_includes()) arguments.insert(arguments.end(), {"-isystem", folder});
#ifdef FMT_HEADER_ONLY
  arguments.emplace_back("-DFMT_HEADER_ONLY");
#endif
  return arguments;
}

void add_part(Sha256& key, std::string_view part) { key.add(fmt::format("{}:", part.size())).add(part); }

// A sandboxed build is kept apart, since the other kind may have read any file.
std::string cache_key(const std::string& text, const fs::path& file, bool sandbox) {
  Sha256 key;
  add_part(key, fmt::format("{} {} {} {}", LOCOGYM_DETAIL_STAMP, build_info::kCompilerVersion,
                            fs::file_size(find_compiler()), sandbox));
  for (const std::string& argument : compiler_arguments()) add_part(key, argument);
  const std::set<fs::path> installed(fs::recursive_directory_iterator(Installation::headers() / "locogym"),
                                     {});
  for (const fs::path& header : installed) {
    if (fs::is_regular_file(header)) add_part(key, read_bytes(header, "header"));
  }
  add_part(key, source_hash(file, text, sandbox));
  return key.hex();
}

fs::path library_cache() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const bool has_cache = cache != nullptr && *cache != '\0';
  if (!has_cache && home == nullptr) throw UsageError("there is no cache folder; set XDG_CACHE_HOME to one");
  fs::path folder = fs::absolute(has_cache ? fs::path(cache) : fs::path(home) / ".cache") / "locogym/plugins";
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw UsageError(
        fmt::format("cannot make the cache '{}': {}. Set XDG_CACHE_HOME to a folder that you can write.",
                    folder.string(), error.message()));
  }
  return folder;
}

Sandbox compiler_sandbox() {
  Sandbox sandbox(Sandbox::Tenant::compiler, SandboxLimits::for_model(0, 1));
  const fs::path prefix = find_compiler().parent_path().parent_path();
  sandbox.show_parts(prefix, {"bin", "lib", "lib64", "libexec", "include"});
  // A conda compiler keeps its system headers and linker in a folder named for the target.
  for (const fs::path& entry : fs::directory_iterator(prefix)) {
    if (entry.filename().string().find("-conda-linux-") != std::string::npos) sandbox.show(entry);
  }
  sandbox.show("/usr/include");
  for (const std::string& folder : torch_includes()) sandbox.show(folder);
  sandbox.show_at(Installation::headers() / "locogym", "/locogym/include/locogym");
  return sandbox;
}

// The compiler reads a copy of `text`, which is what was hashed, and is told the author's name for it.
Finished compile(const fs::path& name, const std::string& text, const TemporaryFolder& work,
                 const fs::path& output, bool sandbox) {
  Command command{.arguments = compiler_arguments(),
                  .environment = {{"PATH", find_compiler().parent_path().string() + ":/usr/bin:/bin"}},
                  .inherits_environment = false};
  const auto add = [&](std::initializer_list<std::string> more) {
    command.arguments.insert(command.arguments.end(), more);
  };
  if (!sandbox) {
    const fs::path copy = work.write("source", fmt::format("#line 1 {:?}\n{}", name.string(), text));
    command.environment["TMPDIR"] = work.path();
    add({"-I", Installation::headers(), "-iquote", fs::absolute(name).parent_path(), "-x", "c++", copy, "-o",
         output});
    return run_to_end(command, nullptr);
  }
  Sandbox box = compiler_sandbox();
  box.show_at(work.write("source", text), "/source" / name.filename());
  box.add({"--bind", output, "/locogym/plugin.so", "--chdir", "/source"});
  add({"-I", "/locogym/include", "-x", "c++", "." / name.filename(), "-o", "/locogym/plugin.so"});
  return run_to_end(command, &box);
}

fs::path build_library(const std::string& name, const std::string& text, bool sandbox) {
  const fs::path cache = library_cache();
  const std::string key = cache_key(text, name, sandbox);
  fs::path library = cache / (key + ".so");
  if (fs::exists(library)) return library;
  // The ranks of one job all get here at once. Without the lock they would only waste time.
  const Descriptor lock(open((cache / (key + ".lock")).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600));
  flock(lock.number(), LOCK_EX);
  if (fs::exists(library)) return library;

  const TemporaryFolder work(cache);
  const fs::path output = work.write("plugin.so", "");
  fmt::print(stderr, "compiling {}\n", results::printable(name));
  const Finished compiler = compile(name, text, work, output, sandbox);
  std::error_code ignored;
  if (compiler.exit.succeeded()) fs::rename(output, library);
  fs::remove(cache / (key + ".lock"), ignored);
  if (!compiler.exit.succeeded()) {
    throw UsageError(fmt::format("'{}' does not compile; the compiler {}:\n{}", name,
                                 compiler.exit.describe(), compiler.output));
  }
  fmt::print(stderr, "{}", results::printable(compiler.output, /*keep_lines=*/true));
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

PluginFile plugin_file(const std::string& name, bool sandbox) {
  const bool is_source = form_of(name) == Form::cpp;
  const std::string bytes = is_source ? read_source(name, "source file") : read_bytes(name, "plugin");
  const fs::path library =
      is_source ? build_library(name, normalise_text(bytes, fmt::format("source file '{}'", name)), sandbox)
                : fs::absolute(name);
  require_compatible_plugin(is_source ? read_bytes(library, "plugin") : bytes, name);
  return {library, is_source ? source_hash(name, bytes, sandbox) : Sha256().add(bytes).hex()};
}

}  // namespace locogym
