#include "harness/engine/failure.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <cstring>

#include "harness/base/resources.hpp"
#include "harness/comm/mpi_transport.hpp"

namespace locogym {
namespace {

constexpr std::string_view kMemoryAdvice =
    "Lower --micro-batch, or set it to auto; if 1 is too much, lower --nodes or add --devices. On a GPU, a "
    "GPT with kernels=aten holds one node's pass at a time.";

struct NodeFailure {
  int node;
  std::exception_ptr cause;
  std::optional<Whereabouts> where{};
};

std::string out_of_cpu_memory() {
  return fmt::format(
      "out of memory. {}Lower --nodes, or --micro-batch.",
      address_space_left() ? "`ulimit -v` limits the address space, so raise it if you can. " : "");
}

std::string message_of(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const c10::OutOfMemoryError& error) {
    return fmt::format("out of memory. {} ({})", kMemoryAdvice, error.what_without_backtrace());
  } catch (const std::bad_alloc&) {
    return out_of_cpu_memory();
  } catch (const c10::Error& error) {
    const std::string_view what = error.what_without_backtrace();
    // The CPU's allocator has no exception of its own.
    const size_t lack = what.find("DefaultCPUAllocator: ");
    return lack == std::string_view::npos ? std::string(what)
                                          : fmt::format("{} ({})", out_of_cpu_memory(), what.substr(lack));
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

template <class Exception>
std::optional<Exception> caught_as(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const Exception& exception) {
    return exception;
  } catch (...) {
    return std::nullopt;
  }
}

}  // namespace

void blame_node(int node, const std::function<void()>& work, const std::function<Whereabouts()>& where) {
  try {
    work();
  } catch (const RunStopped&) {
    throw;
  } catch (...) {
    throw NodeFailure{node, std::current_exception(), where ? std::optional(where()) : std::nullopt};
  }
}

std::exception_ptr as_exception(Crash crash) {
  const std::exception_ptr cause = std::make_exception_ptr(std::runtime_error(fmt::format(
      "crashed with signal {} ({}). Run it under gdb to see where.", crash.signal, strsignal(crash.signal))));
  return crash.node < 0 ? cause : std::make_exception_ptr(NodeFailure{crash.node, cause});
}

Failure describe_failure(const std::exception_ptr& cause, int64_t step) {
  if (const auto remote = caught_as<RemoteFailure>(cause))
    return {static_cast<Failure::Kind>(remote->kind), remote->what()};
  const auto in_node = caught_as<NodeFailure>(cause);
  const std::exception_ptr& root = in_node ? in_node->cause : cause;
  const std::optional<Whereabouts> live = in_node ? in_node->where : std::nullopt;
  if (live) step = live->step;
  if (step < 0 && caught_as<UsageError>(root)) return {Failure::Kind::usage, message_of(root)};
  const std::string who =
      in_node ? fmt::format("{} {} ", live && live->is_server ? "server" : "node", in_node->node) : "";
  return {Failure::Kind::error,
          fmt::format("{}{}{}: {}", who, step < 0 ? "in init_node" : fmt::format("at step {}", step),
                      live ? fmt::format(", at {:g} s", live->seconds) : "", message_of(root))};
}

std::optional<std::string> describe_divergence(std::span<const NotFinite> findings, int64_t step) {
  constexpr std::array kSubjects{"the loss is", "the gradient is", "the weights are"};
  const auto first = std::ranges::min_element(findings);
  if (*first == NotFinite::nowhere) return std::nullopt;
  return fmt::format("node {} at step {}: {} NaN or infinite. Try a lower learning rate, or max_norm.",
                     first - findings.begin(), step, kSubjects.at(static_cast<size_t>(*first)));
}

}  // namespace locogym
