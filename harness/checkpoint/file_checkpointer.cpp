#include "harness/checkpoint/file_checkpointer.hpp"

#include <fmt/format.h>

#include "harness/checkpoint/node_snapshot.hpp"
#include "harness/engine/checkpointer.hpp"
#include "harness/engine/failure.hpp"

namespace locogym {
namespace {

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

std::optional<std::string> save_crew(Crew& crew,
                                     const std::function<std::unique_ptr<CheckpointWriter>()>& begin) {
  crew.traffic.drain();
  std::optional<std::string> error;
  std::unique_ptr<CheckpointWriter> writer;
  if (crew.is_lead()) attempt(error, "", [&] { writer = begin(); });
  for (int i = 0; i < most_nodes_a_process(crew.placement); ++i) {
    std::vector<std::string> outgoing(crew.placement.processes);
    if (i < std::ssize(crew.runners)) {
      attempt(error, fmt::format("node {}: ", crew.scheduler.share().first + i),
              [&] { outgoing.front() = snapshot(*crew.runners[i], crew.exchange); });
    }
    const std::vector<std::string> states = crew.traffic.all_to_all(std::move(outgoing));
    for (int process = 0; crew.is_lead() && process < crew.placement.processes; ++process) {
      if (i >= crew.placement.share(process).count) continue;
      attempt(error, "", [&] { writer->add_node(crew.placement.first_node(process) + i, states[process]); });
    }
  }
  const auto share_error = [&] {
    for (const std::string& text : crew.traffic.all_gather(error.value_or(""))) {
      if (!error && !text.empty()) error = text;
    }
  };
  share_error();
  if (crew.is_lead()) attempt(error, "", [&] { writer->commit(); });
  share_error();
  return error;
}

void load_crew(Crew& crew, CheckpointReader* checkpoint) {
  crew.traffic.drain();
  crew.exchange.forget_strategy_calls();
  crew.traffic.drain();
  for (int i = 0; i < most_nodes_a_process(crew.placement); ++i) {
    std::vector<std::string> outgoing(crew.placement.processes);
    for (int process = 0; crew.is_lead() && process < crew.placement.processes; ++process) {
      if (i < crew.placement.share(process).count)
        outgoing[process] = checkpoint->node(crew.placement.first_node(process) + i);
    }
    const std::string state = std::move(crew.traffic.all_to_all(std::move(outgoing)).front());
    if (i < std::ssize(crew.runners))
      blame_node(crew.scheduler.share().first + i, [&] { restore(*crew.runners[i], crew.exchange, state); });
  }
  crew.traffic.drain();
}

class FileCheckpointer final : public Checkpointer {
 public:
  FileCheckpointer(CheckpointKeeper* keeper, CheckpointReader* resume_from)
      : keeper_(keeper), resume_from_(resume_from) {}

  std::optional<std::string> save(Crew& crew, const Mileage& mileage, Reporter& reporter) override {
    std::optional<std::string> error = save_crew(crew, [&] {
      std::unique_ptr<CheckpointWriter> writer;
      reporter.guard([&] { writer = keeper_->begin(mileage); });
      return writer;
    });
    if (!error && crew.is_lead()) reporter.guard([&] { keeper_->committed(mileage.steps); });
    return error;
  }

  void load(Crew& crew) override { load_crew(crew, resume_from_); }

 private:
  CheckpointKeeper* keeper_;
  CheckpointReader* resume_from_;
};

}  // namespace

std::shared_ptr<Checkpointer> file_checkpointer(CheckpointKeeper* keeper, CheckpointReader* resume_from) {
  return std::make_shared<FileCheckpointer>(keeper, resume_from);
}

}  // namespace locogym
