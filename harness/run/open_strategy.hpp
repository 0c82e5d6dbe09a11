#pragma once

#include "harness/engine/run_config.hpp"
#include "harness/engine/training.hpp"
#include "harness/host/hosting.hpp"
#include "harness/plugins/catalogue.hpp"

namespace locogym {

// Where a strategy is asked to run.
struct Lodging {
  bool sandbox = false;
  bool process_a_node = false;
  int threads = 1;
  int nodes = 1;

  static Lodging of(const RunConfig& config) {
    return {config.sandbox, config.process_a_node, config.threads, config.nodes};
  }
};

// The strategy that `spec` names, in whatever form it comes.
class OpenStrategy {
 public:
  // Throws UsageError if it cannot be used.
  OpenStrategy(const Spec& spec, const Lodging& lodging);

  [[nodiscard]] const Provenance& provenance() const { return provenance_; }
  // And so on the CPU, wherever its node is.
  [[nodiscard]] bool is_in_processes() const { return is_hosted_ && !python_; }
  // Call it just before training. It says why, if Python cannot share an interpreter.
  [[nodiscard]] StrategyMaker maker() const;
  // After a training in one process whose threads have all ended. Throws NeedsProcesses if that failed
  // because the nodes shared an interpreter.
  void require_fit() const;

 private:
  Provenance provenance_;
  StrategyMaker make_;
  bool is_hosted_ = false;
  std::optional<Hosting> python_;  // if its nodes are to share an interpreter
  std::optional<std::string> obstacle_;
  std::shared_ptr<Misfit> misfit_ = std::make_shared<Misfit>();
};

}  // namespace locogym
