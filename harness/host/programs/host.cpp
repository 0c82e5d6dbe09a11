// locogym-host: one node's C++ strategy, in a process of its own.

#include "harness/host/native_child.hpp"

int main() { return locogym::serve_native_strategy(); }
