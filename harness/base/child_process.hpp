#pragma once

#include <future>
#include <optional>
#include <string>

#include "harness/base/process.hpp"

namespace locogym {

// How a child is shut in a sandbox.
struct Confinement {
  // What the launcher (host/programs/launch.cpp) takes before the program to run inside.
  std::vector<std::string> launcher_arguments;
  // The limits of run_to_end.
  double compile_seconds = 0;
  int64_t output_bytes = 0;
};

// A process that is killed, with all that it started, when this object goes.
class OwnedProcess {
 public:
  virtual ~OwnedProcess() = default;
  // Never blocks.
  virtual std::optional<Exit> ended() = 0;
};

// It also dies if this process is killed, and does not hear the terminal's Ctrl-C. It reads /dev/null,
// and inherits no descriptor above 4. In a sandbox it inherits no environment variable.
class ChildProcess final : public OwnedProcess {
 public:
  explicit ChildProcess(Command command, const std::optional<Confinement>& sandbox = {});
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() override;

  std::optional<Exit> ended() override;

 private:
  pid_t id_ = 0;
  std::shared_future<Exit> exit_;
};

// Both ends close on exec.
struct Pipe {
  Pipe();

  // Appends what has come, without blocking. False once every writer has closed its end.
  bool read_into(std::string& text) const;

  Descriptor reading;
  Descriptor writing;
};

struct Finished {
  Exit exit;
  std::string output;  // standard output and error together
};

// In a sandbox, a program that outruns compile_seconds or output_bytes is killed, and the output says so.
Finished run_to_end(Command command, const std::optional<Confinement>& sandbox = {});

// LLVM's OpenMP keeps a file in /dev/shm for each process, and removes it only on a normal exit.
void remove_openmp_file(pid_t ended);

// LibTorch takes a quarter of a second to unregister its operators at exit. After this call, exit() destroys
// only what was made later, such as plugins' globals, and flushes the open files.
void skip_library_teardown();

// Returns `result`, or throws std::system_error, saying what could not be done, if it is negative.
int checked_call(int result, const char* what);

// A file in memory, for a child to read.
Descriptor memory_file(std::string_view bytes);

}  // namespace locogym
