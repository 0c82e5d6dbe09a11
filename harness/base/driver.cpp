#include "harness/base/driver.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "harness/base/process.hpp"

namespace locogym {
namespace {

std::string news_file;
bool was_started_by_driver = false;

}  // namespace

void find_driver() {
  constexpr const char* kVariable = "LOCOGYM_DRIVER";
  const char* file = std::getenv(kVariable);
  if (file == nullptr) return;
  news_file = file;
  was_started_by_driver = true;
  unsetenv(kVariable);
  die_with_parent(getppid());
}

bool is_driven() { return was_started_by_driver; }
const std::string& driver_file() { return news_file; }
void report_progress_to(const std::string& file) { news_file = file; }

void tell_driver(const char* event, Json news) {
  if (news_file.empty()) return;
  news["event"] = event;
  const std::string line = dump(news) + "\n";
  // One write, so that the lines of several processes do not mix. A driver that has gone costs a run nothing.
  const Descriptor file(open(news_file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  [[maybe_unused]] const ssize_t written = write(file.number(), line.data(), line.size());
}

}  // namespace locogym
