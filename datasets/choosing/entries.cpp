#include "datasets/choosing/entries.hpp"

#include <fmt/format.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>

#include "locogym/error.hpp"
#include "locogym/files.hpp"

namespace locogym::datasets {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLoop = "a link that loops back to a folder above it";

std::string unreadable(int error) {
  return fmt::format("unreadable ({})", std::generic_category().message(error));
}

// Whether `folder` is `inner`, or holds it at any depth.
bool encloses(const fs::path& folder, const fs::path& inner) {
  std::error_code ignored;
  const fs::path outer = fs::canonical(folder, ignored);
  return std::ranges::mismatch(outer, fs::canonical(inner, ignored)).in1 == outer.end();
}

class Walk {
 public:
  Walk(FolderLinks links, std::vector<LeftOut>& left_out) : links_(links), left_out_(left_out) {}

  void add(const fs::path& path, bool is_behind_link = false) {
    Entry entry{.path = path, .is_behind_link = is_behind_link};
    std::error_code ignored;
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
      const int error = errno;
      entry.flaw = fs::is_symlink(path, ignored) && error != EACCES ? "a broken link" : unreadable(error);
    } else if (access(path.c_str(), R_OK) != 0) {
      entry.flaw = unreadable(errno);
    } else if (S_ISDIR(status.st_mode)) {
      const bool is_link = !open_folders_.empty() && fs::is_symlink(path, ignored);
      if (!is_link || admits_link(path, {status.st_dev, status.st_ino}))
        add_folder(path, is_behind_link || is_link);
      return;
    } else if (!S_ISREG(status.st_mode) && !open_folders_.empty()) {
      left_out_.push_back({path, "a pipe, socket or device"});
      return;
    }
    entry.identity = {status.st_dev, status.st_ino};
    entry.bytes = status.st_size;
    entry.is_pipe = S_ISFIFO(status.st_mode);
    found_.emplace(path, std::move(entry));
  }

  // A link among a glob's matches is followed as one given alone is, unless it leads back to them.
  void add_match(const fs::path& path) {
    std::error_code ignored;
    if (fs::is_symlink(path, ignored) && fs::is_directory(path, ignored) &&
        encloses(path, fs::absolute(path).parent_path())) {
      left_out_.push_back({path, kLoop});
    } else {
      add(path);
    }
  }

  [[nodiscard]] std::vector<Entry> entries() const {
    std::vector<Entry> entries;
    entries.reserve(found_.size());
    for (const auto& [path, entry] : found_) entries.push_back(entry);
    return entries;
  }

 private:
  bool admits_link(const fs::path& link, FileIdentity target) {
    const char* objection = nullptr;
    if (std::ranges::any_of(open_folders_, [&](const fs::path& open) { return encloses(link, open); })) {
      objection = kLoop;
    } else if (links_ == FolderLinks::leave_out) {
      objection = "a link to a folder, which split=tail does not follow";
    } else if (!linked_folders_.insert(target).second) {
      objection = "a second link to the same folder";
    }
    if (objection != nullptr) left_out_.push_back({link, objection});
    return objection == nullptr;
  }

  void add_folder(const fs::path& folder, bool is_behind_link) {
    std::set<std::string> children;
    std::error_code error;
    for (fs::directory_iterator child(folder, error); !error && child != end(child); child.increment(error)) {
      if (!child->path().filename().string().starts_with('.')) children.insert(child->path());
    }
    if (error) found_.emplace(folder, Entry{.path = folder, .flaw = unreadable(error.value())});
    if (!error && children.empty()) left_out_.push_back({folder, "an empty folder"});
    open_folders_.push_back(folder);
    for (const std::string& child : children) add(child, is_behind_link);
    open_folders_.pop_back();
  }

  FolderLinks links_;
  std::vector<LeftOut>& left_out_;
  std::map<std::string, Entry> found_;
  std::vector<fs::path> open_folders_;
  std::set<FileIdentity> linked_folders_;
};

}  // namespace

std::optional<FileIdentity> identity_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

std::vector<Entry> entries_at(std::string path, FolderLinks links, std::vector<LeftOut>& left_out) {
  if (const char* home = std::getenv("HOME"); home != nullptr && path.starts_with("~/"))
    path.replace(0, 1, home);
  Walk walk(links, left_out);
  const size_t left_out_before = left_out.size();
  if (std::error_code ignored; fs::exists(fs::symlink_status(path, ignored))) {
    walk.add(path);
  } else if (path.find_first_of("*?[") == std::string::npos) {
    read_bytes(path, "data file");  // throws, with the nearest spelling
  } else {
    glob_t matches{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> release(&matches, globfree);
    glob(path.c_str(), GLOB_NOSORT, nullptr, &matches);
    if (matches.gl_pathc == 0)
      throw UsageError(fmt::format("no file matches the data pattern '{}'. Check the path.", path));
    for (const std::string& match :
         std::set<std::string>(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc))
      walk.add_match(match);
  }
  std::vector<Entry> entries = walk.entries();
  if (!entries.empty()) return entries;
  const bool has_other = left_out.size() > left_out_before && left_out.back().path != path;
  throw UsageError(fmt::format(
      "data '{}' is empty{}; give a folder with files in it", path,
      has_other ? fmt::format(" ('{}' is {})", left_out.back().path, left_out.back().reason) : ""));
}

}  // namespace locogym::datasets
