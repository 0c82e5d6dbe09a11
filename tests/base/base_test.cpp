#include <gtest/gtest.h>

#include <fstream>
#include <random>

#include "harness/base/resources.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/base/text.hpp"

namespace locogym {
namespace {

GroupLimits limits_with(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text << "\n";
  }
  return control_group_limits(root.path());
}

TEST(ControlGroups, TheTightestLimitOnTheWayUpBinds) {
  const GroupLimits limits = limits_with({{"proc/self/cgroup", "0::/slurm/job/step"},
                                          {"sys/fs/cgroup/slurm/memory.max", "9000"},
                                          {"sys/fs/cgroup/slurm/job/memory.max", "4000"},
                                          {"sys/fs/cgroup/slurm/job/step/memory.max", "max"},
                                          {"sys/fs/cgroup/slurm/other/memory.max", "1"},
                                          {"sys/fs/cgroup/slurm/cpu.max", "250000 100000"},
                                          {"sys/fs/cgroup/slurm/job/cpu.max", "max 100000"}});
  EXPECT_EQ(limits.bytes, 4000);
  EXPECT_EQ(limits.cores, 3);
}

TEST(ControlGroups, VersionOneHasAHierarchyAController) {
  const GroupLimits limits =
      limits_with({{"proc/self/cgroup", "5:cpuset:/other\n4:memory:/job\n3:cpu,cpuacct:/task"},
                   {"sys/fs/cgroup/memory/job/memory.limit_in_bytes", "7000"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"},
                   {"sys/fs/cgroup/cpu/other/cpu.max", "1 1"},
                   {"sys/fs/cgroup/cpu/task/cpu.cfs_quota_us", "200000"},
                   {"sys/fs/cgroup/cpu/task/cpu.cfs_period_us", "100000"}});
  EXPECT_EQ(limits.bytes, 7000);
  EXPECT_EQ(limits.cores, 2);
  EXPECT_EQ(limits_with({}).bytes, INT64_MAX);
}

TEST(Text, EscapesWhatIsNotHarmlessUtf8) {
  EXPECT_EQ(printable("模型 é"), "模型 é");
  EXPECT_EQ(printable("\xC0\xAF \xED\xA0\x80 \xE6\xA8"),
            R"(\xc0\xaf \xed\xa0\x80 \xe6\xa8)");  // overlong, surrogate, cut
  EXPECT_EQ(printable("\x1B\xC2\x9B\n"), R"(\x1b\xc2\x9b\x0a)");
  EXPECT_EQ(width_of("模型e\u0301"), 5);
  EXPECT_EQ(shortened("abcdefghij", 7), "abc…hij");
}

TEST(Text, AnyBytesComeOutValidAndWithinTheWidth) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat
  const std::vector<std::string> pieces{"a",    "模",     "\xE6",       "\x80",
                                        "\x1B", "\u0301", "\U0001F600", "\xF4\x90"};
  for (int trial = 0; trial < 2000; ++trial) {
    std::string bytes;
    for (size_t count = random() % 40; count > 0; --count) bytes += pieces[random() % pieces.size()];
    const size_t width = 1 + random() % 30;
    const std::string shown = shortened(printable(bytes), width);
    EXPECT_NO_THROW(static_cast<void>(Json(shown).dump()));  // which refuses bad UTF-8
    EXPECT_EQ(shown.find('\x1B'), std::string::npos);
    EXPECT_LE(width_of(shown), width);
  }
}

}  // namespace
}  // namespace locogym
