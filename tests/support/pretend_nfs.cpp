// Preloaded, it makes every file seem to lie on NFS.

#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

extern "C" int statfs(const char* file, struct statfs* system) {
  const auto result = static_cast<int>(syscall(SYS_statfs, file, system));
  system->f_type = NFS_SUPER_MAGIC;
  return result;
}
