#include "harness/run/recorder.hpp"

namespace locogym {

Recorder::Recorder(results::Store* store, const results::RunDescription& description, const Json& request,
                   const Resumption* resumption, results::RunObserver& progress)
    : progress_(progress) {
  if (store == nullptr) return;
  if (resumption != nullptr) {
    resumed_at_ = mileage_of(*resumption);
    writer_.emplace(*store, resumption->id);
  } else {
    writer_.emplace(*store, description);
  }
  folder_ = checkpoints_of(*store, writer_->id());
  header_ = {{"format", kCheckpointVersion},
             {"request", request},
             {"folder", std::filesystem::current_path()},
             {"config", description.config},
             {"data_hash", description.data_hash},
             {"plugin_hash", description.plugin_hash},
             {"model_hash", description.environment["model_hash"]}};
}

void Recorder::on_step(const results::StepRecord& record) {
  writer_->on_step(record);
  progress_.on_step(record);
}

void Recorder::on_evaluation(const results::Evaluation& evaluation, double wall_seconds) {
  writer_->on_evaluation(evaluation, wall_seconds);
  progress_.on_evaluation(evaluation, wall_seconds);
}

void Recorder::on_doom(const std::string& cause) {
  writer_->on_doom(cause);
  progress_.on_doom(cause);
}

std::unique_ptr<CheckpointWriter> Recorder::begin(const Mileage& mileage) {
  writer_->flush();  // so that no stored row of the trace spans the checkpoint
  header_["mileage"] = {{"steps", mileage.steps},
                        {"training_seconds", mileage.training_seconds},
                        {"steady_seconds", mileage.steady_seconds},
                        {"wall_seconds", mileage.wall_seconds}};
  std::filesystem::create_directories(folder_->path());
  return std::make_unique<CheckpointWriter>(folder_->file_for(mileage.steps), header_);
}

Mileage mileage_of(const Resumption& resumption) {
  const Json& saved = resumption.header.at("mileage");
  return {saved.at("steps"), saved.at("training_seconds"), saved.at("steady_seconds"),
          saved.at("wall_seconds")};
}

int64_t Recorder::finish(const results::Outcome& outcome) {
  if (!writer_) return 0;
  writer_->finish(outcome);
  if (outcome.status == results::Status::finished) folder_->remove();
  return writer_->id();
}

void Recorder::withdraw(const std::string& cause) {
  if (resumed_at_) {
    finish({.status = results::Status::failed, .message = cause, .wall_seconds = resumed_at_->wall_seconds});
  } else if (writer_) {
    writer_->discard();
  }
}

}  // namespace locogym
