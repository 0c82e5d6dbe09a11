#include "results/store/journal.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

namespace locogym::results {
namespace {

bool is_on_local_disk(const std::filesystem::path& file) {
  constexpr uint32_t kZfs = 0x2FC12FC1;
  constexpr std::array<uint32_t, 8> kLocal{
      EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, kZfs,
      OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,     RAMFS_MAGIC};
  struct statfs system{};
  return statfs(file.c_str(), &system) == 0 &&
         std::ranges::count(kLocal, static_cast<uint32_t>(system.f_type)) > 0;
}

// When several processes make a switch at once, SQLite refuses some without waiting.
void switch_journal(Database& database, std::string_view pragma) {
  for (int attempts_left = 200;; --attempts_left) {
    try {
      database.execute(pragma);
      return;
    } catch (const StoreError&) {
      if (attempts_left == 0) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

}  // namespace

void choose_journal(Database& database, bool is_new) {
  if (!is_on_local_disk(database.path())) {
    switch_journal(database, "PRAGMA journal_mode = DELETE");
  } else if (is_new) {
    switch_journal(database, "PRAGMA journal_mode = WAL");
  }
}

}  // namespace locogym::results
