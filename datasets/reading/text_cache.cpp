#include "datasets/reading/text_cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "harness/base/atomic_file.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/process.hpp"
#include "locogym/error.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym::datasets {
namespace {

// Raise it whenever the same sources would be converted otherwise.
constexpr int kConversionRevision = 1;

[[noreturn]] void refuse_unwritable_cache() {
  throw UsageError(
      fmt::format("cannot write to the cache '{}': {}. XDG_CACHE_HOME names another folder for it",
                  cache_folder().string(), std::generic_category().message(errno)));
}

Descriptor opened_for_writing(const std::filesystem::path& file) {
  Descriptor descriptor(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (descriptor.number() < 0) refuse_unwritable_cache();
  return descriptor;
}

// Any write to a file changes it, even one that puts the time of modification back. Empty for a pipe.
std::string stamp_of(const std::vector<std::filesystem::path>& files) {
  Sha256 stamp;
  for (const std::filesystem::path& file : files) {
    struct stat status{};
    if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
    stamp.add(fmt::format("{} {} {}.{} {}.{}\n", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                          status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
  }
  return stamp.hex();
}

}  // namespace

void write_to_cache(int output, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(output, bytes.data(), bytes.size()));
    if (written < 0) refuse_unwritable_cache();
    bytes.remove_prefix(written);
  }
}

Converted cached_conversion(const Json& settings, const std::vector<std::filesystem::path>& sources,
                            const std::function<Json(int, const std::filesystem::path&)>& convert) {
  namespace fs = std::filesystem;
  Sha256 key;
  key.add(fmt::format("{} {}", kConversionRevision, dump(settings)));
  for (const fs::path& file : sources) key.add(fs::absolute(file).lexically_normal().string() + '\0');
  const fs::path folder = cache_folder() / "converted" / key.hex().substr(0, 24);
  const fs::path content = folder / "content";
  const fs::path index_file = folder / "index.json";

  std::error_code ignored;
  fs::create_directories(folder, ignored);
  const Descriptor lock = opened_for_writing(folder / "lock");
  if (flock(lock.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (!fs::exists(index_file, ignored))
      print_message(fmt::format("waiting for another process to convert '{}'", sources.front().string()));
    flock(lock.number(), LOCK_EX);
  }

  const std::string stamp = stamp_of(sources);
  if (!stamp.empty() && fs::exists(index_file, ignored)) {
    const Json index = Json::parse(read_bytes(index_file, "index"), nullptr, /*allow_exceptions=*/false);
    if (index.is_object() && index.value("stamp", "") == stamp &&
        index["bytes"] == fs::file_size(content, ignored))
      return {map_scattered(content), index};
  }
  // A run that has the old content mapped keeps it.
  fs::remove(index_file, ignored);
  fs::remove(content, ignored);
  const Descriptor output = opened_for_writing(content);
  Json index;
  try {
    index = convert(output.number(), folder);
    if (fsync(output.number()) != 0) refuse_unwritable_cache();
  } catch (const std::exception&) {
    fs::remove(content, ignored);
    throw;
  }
  index.update({{"stamp", stamp}, {"bytes", fs::file_size(content)}, {"first_source", sources.front()}});
  write_whole_file(index_file, dump(index));
  return {map_scattered(content), index};
}

}  // namespace locogym::datasets
