#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace locogym {

// Owns a file descriptor, which may be -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

// A program to start. No shell is involved, so arguments stay text.
struct Command {
  std::vector<std::string> arguments;                // the first is the program's path
  std::map<std::string, std::string> environment{};  // laid over this process's
  bool inherits_environment = true;                  // MPI's variables are never passed on
  std::map<int, int> descriptors{};                  // the child's number, and ours to give it
};

// How a child ended.
struct Exit {
  int status = 0;  // if `signal` is 0
  int signal = 0;
  double cpu_seconds = 0;  // with its own children's; only wait_for_exit knows it

  [[nodiscard]] bool succeeded() const { return status == 0 && signal == 0; }
  [[nodiscard]] std::string describe() const;  // "exited with status 3", "was killed by signal 11 (...)"
};

// Starts it with posix_spawn. Throws UsageError if it cannot.
pid_t spawn(const Command& command);
// Never blocks, and leaves the child to wait_for_exit.
bool has_exited(pid_t child);
Exit wait_for_exit(pid_t child);

// Has the kernel kill this process once `parent`, which started it, has ended.
void die_with_parent(pid_t parent);

}  // namespace locogym
