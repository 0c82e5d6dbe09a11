#include "harness/studies/child_run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "harness/base/child_process.hpp"
#include "harness/base/driver.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/json_input.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/signals.hpp"
#include "harness/base/text.hpp"
#include "results/store/run_writer.hpp"

namespace locogym {
namespace {

// What follows the last "locogym: " that opens a line and is no warning; empty if there is none.
std::string last_error_in(const Descriptor& file) {
  constexpr off_t kMostKept = 1 << 16;
  constexpr std::string_view kOpening = "\nlocogym: ";
  const off_t size = std::max<off_t>(lseek(file.number(), 0, SEEK_END), 0);
  std::string text(std::min(size, kMostKept), '\0');
  text.resize(std::max<ssize_t>(pread(file.number(), text.data(), text.size(), size - std::ssize(text)), 0));
  const size_t start = text.insert(0, "\n").rfind(kOpening);
  if (start == std::string::npos) return "";
  text.erase(0, start + kOpening.size());
  return text.starts_with("warning: ") ? "" : text.substr(0, text.find_last_not_of('\n') + 1);
}

}  // namespace

ChildRun::ChildRun(results::Store& store, const Json& request, const Manner& manner)
    : store_(store), messages_(memory_file("")) {
  catch_interrupts();
  const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  // Files, where a descriptor might be passed on to a sandbox with a board's secret seed in it.
  const std::string config = scratch_.write("request.json", dump(request));
  const std::string orders = scratch_.write(
      "orders.json",
      dump({{"parent", getpid()}, {"bar", json_or_null(manner.bar)}, {"driver", driver_file()}}));
  process_ =
      spawn({.arguments = {Installation::program(), "run", "--config", config, kOrdersFlag, orders, "--db",
                           store.database().path(), "--json"},
             .environment = manner.environment,
             .descriptors = {{STDOUT_FILENO, nowhere.number()},
                             {STDERR_FILENO, manner.shows_messages ? STDERR_FILENO : messages_.number()}}});
  owner_ = identity_of(process_);
}

ChildRun::~ChildRun() {
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
  remove_openmp_file(process_);
}

std::optional<results::Bar> ChildRun::follow_orders(const std::string& file) {
  const Json orders = read_json(file, "a study's orders");
  die_with_parent(orders.at("parent"));
  report_progress_to(orders.at("driver"));
  mute_repeated_messages(true);
  return orders.at("bar").is_null() ? std::nullopt : std::optional(orders["bar"].get<results::Bar>());
}

std::optional<ChildRun::Ended> ChildRun::poll() {
  if (catch_interrupts() && !std::exchange(was_interrupted_, true)) kill(process_, SIGTERM);
  if (!has_exited(process_)) return std::nullopt;
  remove_openmp_file(process_);
  const Exit exit = wait_for_exit(std::exchange(process_, 0));
  const std::string ending = "its process " + exit.describe();
  const std::string error = exit.signal == 0 ? last_error_in(messages_) : "";
  try {
    store_.require_in_place();
    const auto id =
        results::close_run_of(store_, owner_, error.empty() ? ending : fmt::format("{}: {}", ending, error));
    return Ended{exit, id ? store_.run(*id) : Json(), error.empty() ? ending : error};
  } catch (const results::StoreError& failure) {
    if (!error.empty()) print_message("locogym: " + error);  // which may say where its run lies
    if (!store_.rescue_notice()) throw;
    throw results::StoreError(fmt::format(
        "{}, but for the ends of the runs that were under way. Each of those is in the copy named above.",
        failure.what()));
  }
}

ChildRun::Ended ChildRun::wait() {
  while (true) {
    if (std::optional<Ended> ended = poll()) return *std::move(ended);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

std::string outcome_of(const Json& run, const std::string& cause) {
  if (run.is_null()) return "did not start: " + cause;
  if (run["status"] != "finished") {
    return fmt::format("{}: {}", run["status"].get<std::string>(),
                       run["message"].is_string() ? run["message"].get<std::string>() : "");
  }
  return fmt::format("loss {}, {} sent, {}", format_fixed(run["val_loss"], 4),
                     format_bytes(run["wire_bytes"]), format_seconds(run["wall_seconds"]));
}

}  // namespace locogym
