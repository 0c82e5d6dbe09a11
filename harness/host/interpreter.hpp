#pragma once

// A Python interpreter inside this process, in which nodes take turns. The module that implements it
// (extension/) is loaded only by a run that needs it, and knows the harness by this header alone.

#include <filesystem>
#include <memory>
#include <string>

#include "harness/host/message.hpp"
#include "locogym/communicator.hpp"

namespace locogym {

// What one node's Python may ask of the harness. What these throw unwinds the Python, whatever it catches,
// and is thrown again by Resident::answer.
class Desk {
 public:
  virtual ~Desk() = default;

  // As Relay's, and wait() blocks.
  virtual void issue(const Message& message) = 0;
  virtual Message wait(const Message& message) = 0;
  // Blocking, in place and among all nodes: the commonest call, without a message or a copy. Returns
  // the nodes that it went without.
  virtual std::vector<int> all_reduce(const at::Tensor& tensor, Reduce reduce) = 0;
  virtual void print(std::string line) = 0;
  // The time until begin_turn() is the simulator's. After a wait or an all-reduce that goes without saying.
  virtual void await_turn() = 0;
  virtual void begin_turn() = 0;
};

// One node's Python: its own modules, generators and process group.
class Resident {
 public:
  virtual ~Resident() = default;

  // The requests and replies of a Guest, with tensors shared and not copied. It waits for its turn, and gives
  // that up whenever it waits for other nodes. For one thread at a time.
  virtual Message answer(const Message& request) = 0;
};

class Interpreter {
 public:
  virtual ~Interpreter() = default;

  // The desk outlives the result.
  virtual std::unique_ptr<Resident> admit(Desk& desk, at::Device device) = 0;
};

// The module's entry. It starts `python` with `packages` on its path, once, and throws if it cannot.
using InterpreterStarter = Interpreter* (*)(const std::filesystem::path& python, const std::string& packages);
inline constexpr const char* kInterpreterStarter = "locogym_start_interpreter";

}  // namespace locogym
