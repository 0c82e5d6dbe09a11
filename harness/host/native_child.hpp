#pragma once

namespace locogym {

// The whole of the program locogym-host: it answers a hosted strategy's requests on behalf of a C++
// strategy until the harness hangs up. Returns the exit status.
int serve_native_strategy();

}  // namespace locogym
