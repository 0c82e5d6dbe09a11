#pragma once

#include <sys/types.h>

#include <string>

namespace locogym {

// Names a running process so that no later one shares the name: host, boot, namespace, id and start time.
std::string identity_of(pid_t process);

// Whether that process is known to be gone. One on another host, or in another container, never is.
bool has_ended(const std::string& identity);

}  // namespace locogym
