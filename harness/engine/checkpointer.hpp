#pragma once

#include <optional>
#include <string>

#include "harness/engine/crew.hpp"
#include "harness/engine/reporter.hpp"
#include "harness/engine/training.hpp"

namespace locogym {

// Saves and restores a whole crew, whose nodes are all parked. Every process makes the same calls.
class Checkpointer {
 public:
  virtual ~Checkpointer() = default;

  // Returns why not, if no checkpoint was taken.
  virtual std::optional<std::string> save(Crew& crew, const Mileage& mileage, Reporter& reporter) = 0;
  // After init_node.
  virtual void load(Crew& crew) = 0;
};

}  // namespace locogym
