#include "harness/engine/failure.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace locogym {
namespace {

struct NodeFailure {
  int node;
  std::exception_ptr cause;
};

std::string message_of(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

std::optional<NodeFailure> as_node_failure(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const NodeFailure& failure) {
    return failure;
  } catch (...) {
    return std::nullopt;
  }
}

}  // namespace

void blame_node(int node, const std::function<void()>& work) {
  try {
    work();
  } catch (const RunStopped&) {
    throw;
  } catch (...) {
    throw NodeFailure{node, std::current_exception()};
  }
}

void rethrow_if_usage_error(const std::exception_ptr& cause) {
  const auto failure = as_node_failure(cause);
  try {
    std::rethrow_exception(failure ? failure->cause : cause);
  } catch (const UsageError&) {
    throw;
  } catch (...) {
    return;
  }
}

std::string describe_failure(const std::exception_ptr& cause, int64_t step) {
  const std::string when = step < 0 ? "in init_node" : fmt::format("at step {}", step);
  if (const auto failure = as_node_failure(cause)) {
    return fmt::format("node {} {}: {}", failure->node, when, message_of(failure->cause));
  }
  return fmt::format("{}: {}", when, message_of(cause));
}

std::optional<std::string> describe_divergence(std::span<const NotFinite> findings, int64_t step) {
  constexpr std::array kSubjects{"the loss is", "the gradient is", "the weights are"};
  const auto first = std::ranges::min_element(findings);
  if (*first == NotFinite::nowhere) return std::nullopt;
  return fmt::format("node {} at step {}: {} NaN or infinite. Try a lower learning rate, or max_norm.",
                     first - findings.begin(), step, kSubjects.at(static_cast<size_t>(*first)));
}

}  // namespace locogym
