#pragma once

#include <optional>

#include "harness/base/process.hpp"
#include "harness/base/temporary_folder.hpp"
#include "results/scoring/bar.hpp"

namespace locogym {

// A request (see RunConfig) carried out as `locogym run` in a process of its own, so that a crash costs one
// run. The process does not outlive this object, nor the thread that made it.
class ChildRun {
 public:
  struct Manner {
    bool shows_messages = false;                       // on standard error, rather than keeping them
    std::map<std::string, std::string> environment{};  // laid over this process's
    std::optional<results::Bar> bar{};
  };

  struct Ended {
    Exit exit;
    Json run;           // its row of the view `runs`; null if it ended before it recorded anything
    std::string cause;  // its last error, or else how its process ended
  };

  ChildRun(results::Store& store, const Json& request, const Manner& manner);
  ChildRun(const ChildRun&) = delete;
  ChildRun& operator=(const ChildRun&) = delete;
  ~ChildRun();

  // None while it goes on; then once. It passes on an interrupt of this process, and records as failed a run
  // that the child left unfinished.
  std::optional<Ended> poll();
  Ended wait();

  // The child's side: the flag of `run` that names a file of orders, and taking them up.
  static constexpr const char* kOrdersFlag = "--orders";
  static std::optional<results::Bar> follow_orders(const std::string& file);

 private:
  results::Store& store_;
  TemporaryFolder scratch_;
  Descriptor messages_;
  pid_t process_ = 0;  // 0 once it has been reaped
  std::string owner_;
  bool was_interrupted_ = false;
};

// How a run ended, in a few words. `run` may be null.
std::string outcome_of(const Json& run, const std::string& cause);

}  // namespace locogym
