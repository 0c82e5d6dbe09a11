#pragma once

// A Python strategy whose nodes share one interpreter in this process, and work on their own tensors.

#include <mutex>
#include <optional>

#include "harness/host/hosted_strategy.hpp"
#include "harness/host/interpreter.hpp"

namespace locogym {

// What a strategy has done that only a process of its own could have kept from the other nodes, in words to
// follow its name: "starts a thread". Thread-safe.
class Misfit {
 public:
  void note(const std::string& deed);
  [[nodiscard]] std::optional<std::string> deed() const;

 private:
  mutable std::mutex mutex_;
  std::optional<std::string> deed_;
};

// Why nothing can share an interpreter here, if none can.
std::optional<std::string> why_no_shared_interpreter();

// Starts it if need be, and throws if it cannot. Call it while no node computes, since importing PyTorch
// registers operators.
Interpreter& shared_interpreter();

// Each calls shared_interpreter(). A misfit fails the request or the run, and is noted.
StrategyMaker shared_strategy(const Hosting& hosting, std::shared_ptr<Misfit> misfit);
// Runs `requests` with a way to ask a resident that is no node.
void with_visitor(Misfit& misfit, const std::function<void(const Asker&)>& requests);

}  // namespace locogym
