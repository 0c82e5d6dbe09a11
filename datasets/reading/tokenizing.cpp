#include "datasets/reading/tokenizing.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "harness/base/child_process.hpp"

namespace locogym::datasets {

Tokenizing::Tokenizing(std::vector<std::string> arguments, std::optional<int> output) {
  // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
  std::array<int, 2> ends{};
  checked_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  socket_ = Descriptor(ends[0]);
  const Descriptor input(ends[1]);
  std::map<int, int> descriptors{{STDIN_FILENO, input.number()}};
  if (output) descriptors[STDOUT_FILENO] = *output;
  helper_.emplace("prepare", std::move(arguments), descriptors);
}

void Tokenizing::add(int64_t file, int64_t domain, const Piece& piece) {
  constexpr size_t kSendAtBytes = size_t{1} << 16U;
  const std::array<int64_t, 4> header{file, domain, piece.starts_document ? 1 : 0, std::ssize(piece.text)};
  unsent_.append(reinterpret_cast<const char*>(header.data()), sizeof header).append(piece.text);
  if (unsent_.size() >= kSendAtBytes) flush();
}

Json Tokenizing::finish() {
  constexpr int64_t kEnd = -1;
  add(kEnd, 0, {""});
  flush();
  return helper_->finish();
}

void Tokenizing::flush() {
  for (std::string_view rest = unsent_; !rest.empty();) {
    const ssize_t sent = send(socket_.number(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) {
      socket_ = Descriptor();
      helper_->finish();
      throw std::runtime_error("the tokenizer ended before its text");
    }
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  unsent_.clear();
}

}  // namespace locogym::datasets
