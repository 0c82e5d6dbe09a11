#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "harness/base/child_process.hpp"
#include "harness/host/message.hpp"
#include "harness/host/sandbox.hpp"
#include "harness/plugins/code.hpp"

namespace locogym {

// Starts a child with these descriptors, in a sandbox if there are limits.
using GuestStarter = std::function<std::unique_ptr<OwnedProcess>(const std::map<int, int>& descriptors,
                                                                 const std::optional<SandboxLimits>& limits)>;

// Sends a request to a user's code, wherever that runs, and returns its "done".
using Asker = std::function<Message(const Message&)>;

// Throws a "failed", as UsageError if the reply says that it is one.
void require_done(const Message& reply);
// {read}: a path and its fingerprint, in turn; {written}: paths.
void note_files(const Code& code, const Message& reply);
// A line that a user's code has printed.
void show_line(std::string_view label, std::string_view line);

// The harness's end of one child process, and its watchdog. Whatever the child does, a method returns or
// throws std::runtime_error with the reason. For one thread at a time.
class Guest {
 public:
  struct Hooks {
    std::string label;                           // opens each line that it prints
    std::function<void(std::string)> on_line{};  // also gets those lines
    std::function<void()> while_waiting{};       // may throw to give up
    std::optional<Code> python{};  // is told of the files that the child reads, outside a sandbox
  };

  // Waits until the child is ready, before which it has run only locogym's code. `region` may be -1.
  Guest(const GuestStarter& start, int region, const std::optional<SandboxLimits>& limits, Hooks hooks);
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest();

  // Sends a request and returns its "done". The child's other messages go to `serve`, which may send()
  // replies. A "failed" is thrown.
  Message call(const Message& request, const std::function<void(const Message&)>& serve = {});
  void send(const Message& message);

  // The CPU time that all its threads have used since the last time this was asked.
  int64_t take_nanoseconds();
  [[nodiscard]] int64_t memory_bytes() const { return memory_bytes_; }

 private:
  using Clock = std::chrono::steady_clock;

  void await_greeting();
  void cap_memory() const;
  void read(char* bytes, size_t size);
  void await(short event);
  void enforce_limits();
  void pass_on_output(bool whole);
  bool has_ended_within(std::chrono::milliseconds patience);
  [[noreturn]] void report_death();
  void end();

  std::optional<SandboxLimits> limits_;
  int64_t memory_bytes_;
  Hooks hooks_;
  Descriptor socket_;
  Pipe output_;
  std::unique_ptr<OwnedProcess> process_;
  pid_t id_ = 0;  // of the process that runs the strategy; in a sandbox that is not process_
  clockid_t cpu_clock_{};
  int64_t nanoseconds_taken_ = 0;
  std::string unfinished_line_;
  int64_t bytes_printed_ = 0;
  bool in_call_ = false;
  Clock::duration waited_{};  // in this call
  Clock::time_point last_inspection_{};
};

}  // namespace locogym
