#pragma once

#include <atomic>

namespace locogym {

// From here on the first SIGINT, SIGTERM or SIGUSR1 sets the flag, and a second ends the program at once.
const std::atomic<bool>& catch_interrupts();

}  // namespace locogym
