#include "harness/base/atomic_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "harness/base/process.hpp"

namespace locogym {

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)),
      partial_(path_.string() + ".partial"),
      descriptor_(open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail();
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!partial_.empty()) unlink(partial_.c_str());
}

void AtomicFile::fail() const {
  throw std::system_error(errno, std::generic_category(), "cannot write '" + path_.string() + "'");
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || rename(partial_.c_str(), path_.c_str()) != 0) fail();
  partial_.clear();
  const Descriptor folder(open(std::filesystem::absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  fsync(folder.number());  // makes the new name durable, where the file system allows it
}

void write_whole_file(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(std::filesystem::is_symlink(path) ? std::filesystem::weakly_canonical(path) : path);
  file.write(content);
  file.commit();
}

}  // namespace locogym
