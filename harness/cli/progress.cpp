#include "harness/cli/progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "harness/base/driver.hpp"
#include "harness/base/text.hpp"
#include "harness/cli/output.hpp"

namespace locogym::cli {
namespace {

int terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool is_capable_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

Progress::Progress(const RunConfig& config)
    : label_(shortened(printable(config.label), 72)),
      steps_(config.steps),
      live_(config.live),
      on_terminal_(is_capable_terminal()) {}

Progress::~Progress() {
  if (bar_is_drawn_) std::fputs("\r\033[K", stderr);
}

void Progress::on_step(const results::StepRecord& record) {
  using namespace std::chrono_literals;
  step_ = record.step;
  wire_bytes_ = record.wire_bytes();
  if (!record.live || !std::isnan(record.train_loss())) train_loss_ = record.train_loss();
  // Where time ends the run, the steps that it would hold say how far that has come.
  if (record.live && !live_->ends_at_steps)
    step_ = std::llround(record.live->sim_seconds / live_->step_seconds);
  if (first_step_ < 0) {
    first_step_ = step_;
    started_ = last_shown_ = Clock::now();
  } else if (step_ > first_step_ &&
             Clock::now() - last_shown_ >= (on_terminal_ || !driver_file().empty() ? 100ms : 5s)) {
    show();
  }
}

void Progress::on_evaluation(const results::Evaluation& evaluation, double /*wall_seconds*/) {
  val_loss_ = evaluation.mean.loss;
  const bool is_due = step_ == steps_ || Clock::now() - last_shown_ >= std::chrono::seconds(1);
  if (step_ > first_step_ && is_due) show();
}

void Progress::on_doom(const std::string& cause) { print_message("locogym: " + cause); }

void Progress::on_interrupt(const std::string& waiting_for) {
  if (live_) return print_message(fmt::format("{}locogym: stopping", bar_is_drawn_ ? "\n" : ""));
  print_message(
      fmt::format("{}locogym: stopping; waiting for {} to end, to take a checkpoint. A second signal ends it "
                  "at once, without one.",
                  bar_is_drawn_ ? "\n" : "", waiting_for));
}

void Progress::show() {
  last_shown_ = Clock::now();
  if (!driver_file().empty()) {
    tell_driver("step", {{"label", label_},
                         {"step", step_},
                         {"steps", steps_},
                         {"loss", train_loss_},
                         {"val_loss", json_or_null(val_loss_)},
                         {"sent", format_bytes(static_cast<double>(wire_bytes_))}});
    return;
  }
  const double seconds_left = std::chrono::duration<double>(last_shown_ - started_).count() *
                              static_cast<double>(steps_ - step_) / static_cast<double>(step_ - first_step_);
  const std::string outlook = step_ > steps_ ? "in overtime" : format_seconds(seconds_left) + " left";
  const std::string place =
      live_ && !live_->ends_at_steps
          ? fmt::format("{:.4g}/{:g} s", static_cast<double>(step_) * live_->step_seconds, *live_->duration)
          : fmt::format("step {}/{}", step_, steps_);
  const std::string figures = fmt::format("{}  loss {:.3f}{}  sent {}  {}", place, train_loss_,
                                          val_loss_ ? fmt::format("  val {:.3f}", *val_loss_) : "",
                                          format_bytes(static_cast<double>(wire_bytes_)), outlook);
  if (!on_terminal_) {
    std::fputs(fmt::format("{}: {}\n", label_, figures).c_str(), stderr);
    return;
  }
  // A line that wraps could not be drawn over, so the label, then the bar, make way for the figures.
  const int64_t width = terminal_width() - 1;
  const int64_t bar =
      std::clamp<int64_t>(width - std::ssize(figures) - std::min<int64_t>(std::ssize(label_), 16) - 4, 0, 24);
  const int64_t filled = bar * std::min(step_, steps_) / steps_;
  const std::string line = fmt::format("{:.16} [{}{}] {}", label_, std::string(filled, '='),
                                       std::string(bar - filled, ' '), figures);
  std::fputs(fmt::format("\r{:.{}}\033[K", line, width).c_str(), stderr);
  bar_is_drawn_ = true;
}

}  // namespace locogym::cli
