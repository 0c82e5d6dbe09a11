#pragma once

// The words for why a run ended early. Steps in them count from 0, as Node::local_step() does.

#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "harness/engine/crash.hpp"
#include "harness/engine/node_runner.hpp"

namespace locogym {

// Where a participant of a live run has got to.
struct Whereabouts {
  bool is_server = false;
  int64_t step = -1;  // -1 in its first init_node
  double seconds = 0;
};

// Runs `work`, and ties any exception from it to `node`.
void blame_node(int node, const std::function<void()>& work, const std::function<Whereabouts()>& where = {});

std::exception_ptr as_exception(Crash crash);

struct Failure {
  enum class Kind : uint8_t { error, diverged, usage };  // usage: a UsageError from before the first step

  Kind kind = Kind::error;
  std::string message{};
};

// `step` is -1 during init_node.
Failure describe_failure(const std::exception_ptr& cause, int64_t step);

// From each node's finding. It names the earliest sign, which the others may have caught from it.
std::optional<std::string> describe_divergence(std::span<const NotFinite> findings, int64_t step);

}  // namespace locogym
