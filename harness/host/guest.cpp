#include "harness/host/guest.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "harness/base/messages.hpp"
#include "harness/base/resources.hpp"
#include "harness/base/text.hpp"
#include "locogym/error.hpp"

namespace locogym {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void over_limit(const std::string& deed) {
  throw std::runtime_error(fmt::format("it {}, the sandbox's limit (docs/sandbox.md)", deed));
}

}  // namespace

void require_done(const Message& reply) {
  if (reply.text("kind") == "done") return;
  if (reply.integer("is_usage_error", 0, 1) == 1) throw UsageError(reply.text("reason"));
  throw std::runtime_error(reply.text("reason"));
}

void note_files(const Code& code, const Message& reply) {
  const std::vector<std::string> read = reply.texts("read");
  for (size_t i = 0; i + 1 < read.size(); i += 2) code.read->add({{code.name_of(read[i]), read[i + 1]}});
  for (const std::string& path : reply.texts("written")) code.read->note_written(code.name_of(path));
}

void show_line(std::string_view label, std::string_view line) {
  print_message(fmt::format("[{}] {}", label, line));
}

Guest::Guest(const GuestStarter& start, int region, const std::optional<SandboxLimits>& limits, Hooks hooks)
    : limits_(limits),
      memory_bytes_(limits ? limits->memory_bytes : locogym::memory_bytes()),
      hooks_(std::move(hooks)) {
  std::array<int, 2> ends{};
  checked_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
               "make a socket for a child process");
  socket_ = Descriptor(ends[0]);
  {
    const Descriptor theirs(ends[1]);
    const Descriptor printing = std::move(output_.writing);
    const int on = 1;
    checked_call(setsockopt(socket_.number(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on),
                 "ask for a child's identity");
    std::map<int, int> descriptors{{STDOUT_FILENO, printing.number()},
                                   {STDERR_FILENO, printing.number()},
                                   {kChildSocket, theirs.number()}};
    if (region >= 0) descriptors[kChildRegion] = region;
    process_ = start(descriptors, limits_);
  }
  await_greeting();
  if (limits_) cap_memory();
}

// The child's first byte comes with its process id as we see it, vouched for by the kernel.
void Guest::await_greeting() {
  char greeting = 0;
  iovec data{&greeting, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  header.msg_control = control.data();
  header.msg_controllen = control.size();
  await(POLLIN);
  if (recvmsg(socket_.number(), &header, MSG_DONTWAIT) != 1 || CMSG_FIRSTHDR(&header) == nullptr)
    report_death();
  ucred sender{};
  std::memcpy(&sender, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof sender);
  id_ = sender.pid;
  errno = clock_getcpuclockid(id_, &cpu_clock_);
  checked_call(id_ > 0 && errno == 0 ? 0 : -1, "read a child process's clock");
}

// On top of what it has mapped by now, which for one build of PyTorch is many times another's.
void Guest::cap_memory() const {
  rlim_t pages = 0;
  checked_call(std::ifstream(fmt::format("/proc/{}/statm", id_)) >> pages ? 0 : -1,
               "read the size of the sandbox's process");
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(limit.rlim_max, pages * getpagesize() + memory_bytes_);
  checked_call(prlimit(id_, RLIMIT_AS, &limit, nullptr), "cap the sandbox's memory");
}

Guest::~Guest() {
  hooks_.on_line = nullptr;
  try {
    end();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): process_ is killed all the same
  }
}

void Guest::end() {
  socket_ = Descriptor();
  // An idle child that is trusted gets a moment to close its files. In a sandbox it is killed from the
  // inside out, so that the launcher's end tells us that all of it has gone.
  if (limits_ && id_ > 0 && !process_->ended()) kill(id_, SIGKILL);
  if (limits_ || !in_call_) has_ended_within(2s);
  process_.reset();
  pass_on_output(/*whole=*/true);
}

Message Guest::call(const Message& request, const std::function<void(const Message&)>& serve) {
  waited_ = {};
  in_call_ = true;
  send(request);
  while (true) {
    Message message = read_message([this](char* bytes, size_t size) { read(bytes, size); }, memory_bytes_);
    const std::string kind = message.text("kind");
    if (kind != "done" && kind != "failed") {
      if (!serve) throw MalformedMessage(fmt::format("'{:.40}' was not expected", kind));
      pass_on_output(/*whole=*/false);
      serve(message);
      continue;
    }
    pass_on_output(/*whole=*/true);
    if (limits_) enforce_limits();
    in_call_ = false;
    if (hooks_.python && !limits_) note_files(*hooks_.python, message);
    require_done(message);
    return message;
  }
}

void Guest::send(const Message& message) {
  write_message(message, [this](const char* bytes, size_t size) {
    while (size > 0) {
      const ssize_t count = ::send(socket_.number(), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count < 0 && errno != EAGAIN && errno != EINTR) report_death();
      if (count < 0) {
        await(POLLOUT);
        continue;
      }
      bytes += count;
      size -= count;
    }
  });
}

void Guest::read(char* bytes, size_t size) {
  while (size > 0) {
    await(POLLIN);
    const ssize_t count = recv(socket_.number(), bytes, size, MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count <= 0) report_death();
    bytes += count;
    size -= count;
  }
}

void Guest::await(short event) {
  constexpr int kTickMilliseconds = 20;
  while (true) {
    const Clock::time_point began = Clock::now();
    std::array<pollfd, 2> watched{{{socket_.number(), event, 0}, {output_.reading.number(), POLLIN, 0}}};
    const int ready = poll(watched.data(), watched.size(), kTickMilliseconds);
    if (watched[1].revents != 0) pass_on_output(/*whole=*/false);
    if (hooks_.while_waiting) hooks_.while_waiting();
    // Being suspended, as by Ctrl-Z, is not the child's doing.
    waited_ += std::min<Clock::duration>(Clock::now() - began, 1s);
    if (limits_ && in_call_ && Clock::now() - last_inspection_ > 5ms) enforce_limits();
    if (watched[0].revents != 0) return;
    if (ready == 0 && process_->ended()) report_death();
  }
}

void Guest::enforce_limits() {
  constexpr fsfilcnt_t kMostFiles =
      10000;  // empty ones take no room in the scratch folder, but do in the kernel
  last_inspection_ = Clock::now();
  if (waited_ > std::chrono::duration<double>(limits_->call_seconds)) {
    over_limit(fmt::format("spent more than {} s on one call", limits_->call_seconds));
  }
  struct stat tasks{};
  if (stat(fmt::format("/proc/{}/task", id_).c_str(), &tasks) == 0 &&
      std::cmp_greater(tasks.st_nlink - 2, limits_->threads)) {
    over_limit(fmt::format("ran more than {} threads", limits_->threads));
  }
  for (const char* folder : {"tmp", "dev/shm"}) {
    struct statvfs scratch{};
    if (statvfs(fmt::format("/proc/{}/root/{}", id_, folder).c_str(), &scratch) == 0 &&
        scratch.f_files - scratch.f_ffree > kMostFiles) {
      over_limit(fmt::format("made more than {} files", kMostFiles));
    }
  }
}

void Guest::pass_on_output(bool whole) {
  constexpr size_t kLongestLine = 16384;
  constexpr int64_t kLineCost = 32;  // so that empty lines count too
  if (output_.reading.number() >= 0 && !output_.read_into(unfinished_line_)) output_.reading = Descriptor();
  const std::string text = std::exchange(unfinished_line_, {});
  std::string_view rest = text;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), kLongestLine));
    if (line.size() == rest.size() && !whole) break;
    rest.remove_prefix(line.size());
    if (rest.starts_with('\n')) rest.remove_prefix(1);
    bytes_printed_ += std::ssize(line) + kLineCost;
    if (limits_ && bytes_printed_ > limits_->output_bytes) {
      over_limit("printed more than " + format_bytes(static_cast<double>(limits_->output_bytes)));
    }
    show_line(hooks_.label, line);
    if (hooks_.on_line) hooks_.on_line(std::string(line));
  }
  unfinished_line_ = rest;
}

bool Guest::has_ended_within(std::chrono::milliseconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  while (!process_->ended()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

void Guest::report_death() {
  const bool has_ended = has_ended_within(2s);
  pass_on_output(/*whole=*/true);
  throw std::runtime_error(
      "its process " + (has_ended ? process_->ended()->describe() : "closed its connection to the harness"));
}

int64_t Guest::take_nanoseconds() {
  timespec used{};
  if (clock_gettime(cpu_clock_, &used) != 0) report_death();
  const int64_t total = used.tv_sec * 1'000'000'000 + used.tv_nsec;
  return total - std::exchange(nanoseconds_taken_, total);
}

}  // namespace locogym
