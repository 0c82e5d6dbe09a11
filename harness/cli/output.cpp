#include "harness/cli/output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

namespace locogym::cli {
namespace {

int result_descriptor = STDOUT_FILENO;

}  // namespace

void reserve_standard_output() {
  std::signal(SIGPIPE, SIG_IGN);
  result_descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
  // A closed standard stream would be reused for the next file opened, which might be the database.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  dup2(STDERR_FILENO, STDOUT_FILENO);
  setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
}

void print_result(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(result_descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno != EINTR) {
      throw std::system_error(errno, std::generic_category(),
                              "what was recorded is safe, but standard output cannot be written");
    }
  }
}

void print_json(const Json& value) { print_result(dump(value) + "\n"); }

}  // namespace locogym::cli
