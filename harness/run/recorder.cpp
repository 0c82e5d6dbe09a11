#include "harness/run/recorder.hpp"

namespace locogym {

Recorder::Recorder(results::Store* store, Subject run, results::RunObserver& progress)
    : store_(store), run_(std::move(run)), progress_(progress), environment_(run_.description.environment) {
  if (store == nullptr) return;
  if (run_.resumption != nullptr) {
    take_over(run_.resumption->id);
  } else {
    writer_.emplace(*store, run_.description);
  }
  folder_ = checkpoints_of(*store, writer_->id());
}

// The run keeps what it first recorded, and gains whatever else it is now made with, so that a run which is
// partly one thing and partly another answers a request for neither.
void Recorder::take_over(int64_t id) {
  const Json stored = store_->run(id);
  environment_ = stored["environment"];
  for (const Json& device : run_.description.environment["devices"]) {
    Json& known = environment_["devices"];
    if (std::ranges::count(known, device) == 0) known.push_back(device);
  }
  if (run_.description.environment.contains("strategy_off_device"))
    environment_["strategy_off_device"] = true;
  for (const auto& [part, code] : run_.code)
    code.read->add(
        run_.resumption->header.value(Json::json_pointer("/code/" + part + "/files"), FileHashes()));
  writer_.emplace(*store_, id);
  writer_->update_provenance(environment_, stored["plugin_hash"]);
}

void Recorder::record_files_read() {
  if (!environment_.contains("code")) return;  // of a run that was begun without it
  const Json before = environment_["code"];
  for (const auto& [part, code] : run_.code) {
    if (!code.revision) environment_["code"][part]["files"] = code.read->hashes();
  }
  if (environment_["code"] != before)
    writer_->update_provenance(environment_, run_.code.at("strategy").whole_hash());
}

void Recorder::on_step(const results::StepRecord& record) {
  if (!std::exchange(has_stepped_, true)) record_files_read();
  writer_->on_step(record);
  progress_.on_step(record);
}

void Recorder::on_evaluation(const results::Evaluation& evaluation, double wall_seconds) {
  record_files_read();
  writer_->on_evaluation(evaluation, wall_seconds);
  progress_.on_evaluation(evaluation, wall_seconds);
}

std::optional<std::string> Recorder::reason_to_give_up() {
  return run_.bar ? why_hopeless(results::StoredRun(*store_, writer_->id()), *run_.bar) : std::nullopt;
}

bool Recorder::needs_more_steps() {
  return run_.overtime && run_.overtime->is_needed_by(results::StoredRun(*store_, writer_->id()));
}

void Recorder::on_doom(const std::string& cause) {
  writer_->on_doom(cause);
  progress_.on_doom(cause);
}

std::unique_ptr<CheckpointWriter> Recorder::begin(const Mileage& mileage) {
  writer_->flush();  // so that no stored row of the trace spans the checkpoint
  const results::RunDescription& description = run_.description;
  const Json header{{"format", kCheckpointVersion},
                    {"request", run_.request},
                    {"folder", folder_of_request_},
                    {"config", description.config},
                    {"data_hash", description.data_hash},
                    {"plugin_hash", description.plugin_hash},
                    {"model_hash", description.environment["model_hash"]},
                    {"code", json_of(run_.code, description.environment["code"]["harness"]["revision"])},
                    {"mileage",
                     {{"steps", mileage.steps},
                      {"training_seconds", mileage.training_seconds},
                      {"steady_seconds", mileage.steady_seconds},
                      {"wall_seconds", mileage.wall_seconds}}}};
  std::filesystem::create_directories(folder_->path());
  return std::make_unique<CheckpointWriter>(folder_->file_for(mileage.steps), header);
}

Mileage mileage_of(const Resumption& resumption) {
  const Json& saved = resumption.header.at("mileage");
  return {saved.at("steps"), saved.at("training_seconds"), saved.at("steady_seconds"),
          saved.at("wall_seconds")};
}

int64_t Recorder::finish(const results::Outcome& outcome) {
  if (!writer_) return 0;
  record_files_read();
  writer_->finish(outcome);
  if (outcome.status == results::Status::finished) folder_->remove();
  return writer_->id();
}

void Recorder::withdraw(const std::string& cause) {
  if (writer_ && run_.resumption != nullptr) {
    finish({.status = results::Status::failed,
            .message = cause,
            .wall_seconds = mileage_of(*run_.resumption).wall_seconds});
  } else if (writer_) {
    writer_->discard();
    folder_->remove();
  }
}

}  // namespace locogym
