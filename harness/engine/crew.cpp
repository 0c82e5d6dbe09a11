#include "harness/engine/crew.hpp"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include "harness/engine/failure.hpp"
#include "harness/engine/node_snapshot.hpp"
#include "harness/engine/report_fields.hpp"

namespace locogym {
namespace {

void prepare_compute_thread() {
  at::init_num_threads();
  at::GradMode::set_enabled(false);
}

// Runs `work` unless there is an error already, and keeps the error that it may throw.
void attempt(std::optional<std::string>& error, const std::string& context,
             const std::function<void()>& work) {
  try {
    if (!error) work();
  } catch (const std::exception& cause) {
    error = context + cause.what();
  }
}

// Checkpoints go one node of each process at a time, so that no process holds many.
int most_nodes_a_process(Placement placement) {
  return (placement.nodes + placement.processes - 1) / placement.processes;
}

}  // namespace

Crew::Crew(int nodes, int cores, Cluster* cluster)
    : placement{nodes, cluster != nullptr ? cluster->size() : 1},
      scheduler(placement.share(cluster != nullptr ? cluster->rank() : 0), cores, prepare_compute_thread),
      exchange(scheduler, nodes),
      traffic(exchange, placement),
      runners(scheduler.share().count) {
  if (cluster != nullptr) transport.emplace(*cluster, exchange);
}

std::vector<Weights> Crew::weights() const {
  std::vector<Weights> all;
  all.reserve(runners.size());
  for (const auto& runner : runners) all.push_back(runner->weights());
  return all;
}

void Crew::synchronise_devices() const {
  for (const auto& runner : runners) runner->stream().synchronise();
}

Muster Crew::muster(bool interrupted) {
  synchronise_devices();
  Muster own{.reports = {}, .findings = {}, .interrupted = interrupted};
  for (const auto& runner : runners) {
    own.reports.push_back(runner->take_report());
    own.findings.push_back(runner->not_finite());
  }
  if (placement.processes == 1) return own;

  std::vector<std::string> outgoing(placement.processes,
                                    Packer()(own.findings, interrupted, decltype(own.reports)()).take());
  outgoing.front() = Packer()(own.findings, interrupted, own.reports).take();
  Muster all;
  for (const std::string& bytes : traffic.all_to_all(std::move(outgoing))) {
    Muster part;
    Unpacker{bytes}(part.findings, part.interrupted, part.reports);
    std::ranges::move(part.findings, std::back_inserter(all.findings));
    std::ranges::move(part.reports, std::back_inserter(all.reports));
    all.interrupted = all.interrupted || part.interrupted;
  }
  return all;
}

std::optional<std::string> Crew::save(const std::function<std::unique_ptr<CheckpointWriter>()>& begin) {
  traffic.drain();
  std::optional<std::string> error;
  std::unique_ptr<CheckpointWriter> writer;
  if (is_lead()) attempt(error, "", [&] { writer = begin(); });
  for (int i = 0; i < most_nodes_a_process(placement); ++i) {
    std::vector<std::string> outgoing(placement.processes);
    if (i < std::ssize(runners)) {
      attempt(error, fmt::format("node {}: ", scheduler.share().first + i),
              [&] { outgoing.front() = snapshot(*runners[i], exchange); });
    }
    const std::vector<std::string> states = traffic.all_to_all(std::move(outgoing));
    for (int process = 0; is_lead() && process < placement.processes; ++process) {
      if (i >= placement.share(process).count) continue;
      attempt(error, "", [&] { writer->add_node(placement.first_node(process) + i, states[process]); });
    }
  }
  const auto share_error = [&] {
    for (const std::string& text : traffic.all_gather(error.value_or(""))) {
      if (!error && !text.empty()) error = text;
    }
  };
  share_error();
  if (is_lead()) attempt(error, "", [&] { writer->commit(); });
  share_error();
  return error;
}

void Crew::load(CheckpointReader* checkpoint) {
  traffic.drain();
  exchange.forget_strategy_calls();
  traffic.drain();
  for (int i = 0; i < most_nodes_a_process(placement); ++i) {
    std::vector<std::string> outgoing(placement.processes);
    for (int process = 0; is_lead() && process < placement.processes; ++process) {
      if (i < placement.share(process).count)
        outgoing[process] = checkpoint->node(placement.first_node(process) + i);
    }
    const std::string state = std::move(traffic.all_to_all(std::move(outgoing)).front());
    if (i < std::ssize(runners))
      blame_node(scheduler.share().first + i, [&] { restore(*runners[i], exchange, state); });
  }
  traffic.drain();
}

}  // namespace locogym
