#include "harness/base/messages.hpp"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <set>

#include "harness/base/text.hpp"

namespace locogym {
namespace {

std::atomic<bool> says_repeated_messages = true;

}  // namespace

void print_message(std::string_view text) {
  const std::string line = printable(text, /*keep_lines=*/true) + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void print_warning(std::string_view text) { print_message("locogym: warning: " + std::string(text)); }

void print_once(const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (says_repeated_messages && said.insert(text).second) print_message(text);
}

void leave_repeated_messages_to_the_lead() { says_repeated_messages = false; }

}  // namespace locogym
