#include "harness/run/open_strategy.hpp"

#include <fmt/format.h>

#include "harness/base/messages.hpp"
#include "harness/host/hub_workload.hpp"
#include "harness/host/python_workload.hpp"
#include "harness/run/run.hpp"

namespace locogym {

OpenStrategy::OpenStrategy(const Spec& spec, const Lodging& lodging) {
  const bool wants_processes = lodging.sandbox || lodging.process_a_node;
  if (!wants_processes && form_of(spec.name) != Form::python) {
    const StrategySource source = find_strategy(spec);
    provenance_ = source.provenance;
    make_ = in_process(source.create);
    return;
  }
  if (!wants_processes)
    obstacle_ = lodging.threads > 1 ? "--threads would change its last bits" : why_no_shared_interpreter();
  const bool may_share = !wants_processes && !obstacle_;
  const HostedSource hosted =
      host_strategy(spec, lodging.sandbox, lodging.nodes, may_share ? misfit_.get() : nullptr);
  provenance_ = hosted.provenance;
  make_ = hosted_strategy(hosted.hosting);
  is_hosted_ = true;
  if (const auto deed = misfit_->deed()) obstacle_ = "it " + *deed;
  if (may_share && !obstacle_) python_ = hosted.hosting;
}

StrategyMaker OpenStrategy::maker() const {
  if (obstacle_)
    print_message(
        fmt::format("'{}' runs in a process for each node, since {}", provenance_.name, *obstacle_));
  return python_ ? shared_strategy(*python_, misfit_) : make_;
}

void OpenStrategy::require_fit() const {
  if (const auto deed = misfit_->deed(); deed && python_) {
    throw NeedsProcesses(fmt::format(
        "'{}' {}, so it starts again with a process for each node; --hosting process goes there at once",
        provenance_.name, *deed));
  }
}

Provenance describe_strategy(const RunConfig& config) {
  return OpenStrategy(config.strategy, Lodging::of(config)).provenance();
}

std::pair<std::string, Provenance> describe_file(const Spec& spec) {
  if (form_of(spec.name) == Form::hub) return {"model", describe_hub_model(spec)};
  if (is_python_model(spec)) return {"model", describe_python_model(spec)};
  RunConfig config(Json::object());
  config.strategy = spec;
  return {"strategy", describe_strategy(config)};
}

}  // namespace locogym
