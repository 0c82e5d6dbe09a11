#include "harness/base/messages.hpp"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <set>

#include "harness/base/text.hpp"

namespace locogym {
namespace {

std::atomic<bool> is_muted = false;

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
  if (!is_muted && said.insert(text).second) print_message(text);
}

bool mute_repeated_messages(bool muted) { return is_muted.exchange(muted); }

}  // namespace locogym
