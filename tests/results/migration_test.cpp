#include "results/store/migration.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <vector>

#include "locogym/error.hpp"
#include "results/store/schema.hpp"

namespace locogym::results {
namespace {

class Migration : public testing::Test {
 protected:
  Migration() { std::filesystem::copy_file(LOCOGYM_TESTS_FOLDER "/fixtures/format-1/locogym.db", file_); }
  ~Migration() override { std::filesystem::remove(file_); }

  static std::vector<std::string_view> followed_by(std::initializer_list<std::string_view> later) {
    std::vector<std::string_view> steps(migrations().begin(), migrations().end());
    steps.insert(steps.end(), later);
    return steps;
  }

  std::filesystem::path file_ = testing::TempDir() + "migration-" + std::to_string(getpid()) + ".db";
};

TEST_F(Migration, AppliesOnlyTheLaterStepsAndKeepsTheRows) {
  Database database(file_, Database::Access::write);
  const Json before = database.rows("SELECT * FROM steps");
  const auto steps = followed_by({"ALTER TABLE step_rows ADD COLUMN more DEFAULT 7"});
  migrate(database, steps);
  migrate(database, steps);
  EXPECT_EQ(database.value("PRAGMA user_version"), steps.size());
  EXPECT_EQ(database.value("SELECT min(more) FROM step_rows"), 7);
  EXPECT_EQ(database.rows("SELECT * FROM steps"), before);
  EXPECT_THROW(migrate(database, migrations()), UsageError);
}

TEST_F(Migration, AFailingStepUndoesThoseBeforeIt) {
  Database database(file_, Database::Access::write);
  const Json before = database.rows("SELECT * FROM steps");
  ASSERT_FALSE(before.empty());
  EXPECT_THROW(migrate(database, followed_by({"DELETE FROM step_rows", "DROP TABLE absent"})), StoreError);
  EXPECT_EQ(database.value("PRAGMA user_version"), 1);
  EXPECT_EQ(database.rows("SELECT * FROM steps"), before);
}

}  // namespace
}  // namespace locogym::results
