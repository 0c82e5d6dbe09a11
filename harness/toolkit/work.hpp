#pragma once

// The parts of waiting for a call that the harness uses too.

#include <string_view>

#include "harness/toolkit/channel.hpp"

namespace locogym {

// Throws std::invalid_argument.
[[noreturn]] void misuse(Operation operation, std::string_view reason);

// Takes the reply, which is handed over once. Throws PeerLost.
Reply await_reply(const Work& work, Reply (Channel::*wait)(Ticket&) = &Channel::wait);

// What Work::wait() gives for that reply.
at::Tensor result_of(const Work& work, Reply reply);

// The place of the first of these to be done.
std::optional<size_t> first_done(std::span<const Work> works, Question question);

}  // namespace locogym
