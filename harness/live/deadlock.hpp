#pragma once

#include "harness/live/participant.hpp"

namespace locogym {

// Calls that cannot complete until each of some participants has made one.
struct Dependence {
  Carrier::Calls calls;
  std::vector<int> awaited;
};

// The ranks, in order, of those who wait for one another with no deadline, or for some who do. Whatever the
// rest go on to do, none of it can reach them. A call that is in no dependence is taken to be on its way.
std::vector<int> find_deadlocked(const Roster& roster, std::vector<Dependence> dependences);

// A quick look, which is false only if find_deadlocked would not name it.
bool may_be_deadlocked(const Roster& roster, int rank);

}  // namespace locogym
