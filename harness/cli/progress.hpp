#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "harness/engine/run_config.hpp"
#include "results/store/records.hpp"

namespace locogym::cli {

// Step, loss, bytes and time left on standard error: a bar on a terminal, and plain lines elsewhere.
class Progress final : public results::RunObserver {
 public:
  explicit Progress(const RunConfig& config);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() override;

  void on_step(const results::StepRecord& record) override;
  void on_evaluation(const results::Evaluation& evaluation, double wall_seconds) override;
  void on_doom(const std::string& cause) override;
  void on_interrupt(const std::string& waiting_for) override;

 private:
  using Clock = std::chrono::steady_clock;

  void show();

  std::string label_;
  int64_t steps_;
  std::optional<LivePlan> live_;
  bool on_terminal_;
  bool bar_is_drawn_ = false;
  int64_t first_step_ = -1;
  int64_t step_ = 0;
  int64_t wire_bytes_ = 0;
  double train_loss_ = 0;
  std::optional<double> val_loss_;
  Clock::time_point started_;
  Clock::time_point last_shown_;
};

}  // namespace locogym::cli
