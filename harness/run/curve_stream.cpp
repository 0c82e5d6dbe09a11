#include "harness/run/curve_stream.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "harness/base/installation.hpp"
#include "harness/base/messages.hpp"
#include "harness/host/python.hpp"
#include "locogym/error.hpp"

namespace locogym {

// Each side sends one packet. The child's is "ready", or else what is wrong.
CurveStream::CurveStream(const std::string& destination) {
  std::array<int, 2> ends{};
  checked_call(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a socket for --log");
  socket_ = Descriptor(ends[0]);
  {
    const Descriptor theirs(ends[1]);
    process_.emplace(Command{.arguments = {std::filesystem::absolute(Installation::python()), "-B", "-P",
                                           "-m", "locogym.streaming", destination},
                             .environment = {{"PYTHONPATH", Installation::python_path()}},
                             .descriptors = {{kChildSocket, theirs.number()}}});
  }
  std::string answer(1 << 14, '\0');
  answer.resize(
      std::max<ssize_t>(TEMP_FAILURE_RETRY(recv(socket_.number(), answer.data(), answer.size(), 0)), 0));
  if (answer != "ready")
    throw UsageError(
        fmt::format("--log {}: {}", destination, answer.empty() ? "its Python has ended" : answer));
}

void CurveStream::begin(const std::filesystem::path& database, int64_t run) {
  const std::string orders = fmt::format("{} {}", run, database.string());
  send(socket_.number(), orders.data(), orders.size(), MSG_NOSIGNAL);  // finish() tells if it has died
}

bool CurveStream::finish() {
  socket_ = Descriptor();
  while (!process_->ended()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const Exit exit = *process_->ended();
  if (!exit.succeeded())
    print_message(fmt::format("locogym: the run is recorded, but --log lacks some of it: its process {}",
                              exit.describe()));
  return exit.succeeded();
}

std::string CurveStream::absolute(const std::string& destination) {
  const std::string tool = "tensorboard:";
  if (!destination.starts_with(tool) || destination == tool) return destination;
  return tool + std::filesystem::absolute(destination.substr(tool.size())).string();
}

}  // namespace locogym
