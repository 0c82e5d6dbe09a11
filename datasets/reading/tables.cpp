#include "datasets/reading/tables.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "datasets/reading/bytes.hpp"
#include "harness/base/child_process.hpp"
#include "harness/base/python_helper.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {
namespace {

class TableRecords final : public ByteSource {
 public:
  TableRecords(const std::filesystem::path& file, const RecordRules& rules) : source_(named(file)) {
    std::array<int, 2> ends{};
    checked_call(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    pipe_ = Descriptor(ends[0]);
    const Descriptor output(ends[1]);
    std::vector<std::string> arguments{"print_records", file, std::string(rules.field_option), rules.field};
    if (!rules.domain_field.empty()) arguments.push_back(rules.domain_field);
    helper_.emplace("prepare", arguments, std::map<int, int>{{STDOUT_FILENO, output.number()}});
  }

 private:
  size_t read(char* into, size_t most) override {
    if (!helper_) return 0;
    const ssize_t got = TEMP_FAILURE_RETRY(::read(pipe_.number(), into, most));
    if (checked_call(static_cast<int>(got), "read from a pipe") > 0) return got;
    try {
      helper_->finish();
    } catch (const UsageError&) {
      throw;
    } catch (const std::runtime_error& crash) {
      throw UsageError(
          fmt::format("cannot read {}: {}. If it is damaged, copy it again.", source_, crash.what()));
    }
    helper_.reset();
    return 0;
  }

  std::string source_;
  std::optional<PythonHelper> helper_;
  Descriptor pipe_;  // closed first, which ends a helper that is not done
};

}  // namespace

std::unique_ptr<ByteSource> records_of_table(const std::filesystem::path& file, const RecordRules& rules) {
  return std::make_unique<TableRecords>(file, rules);
}

}  // namespace locogym::datasets
