#include <fmt/format.h>

#include "harness/base/child_process.hpp"
#include "harness/base/driver.hpp"
#include "harness/base/installation.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/comm/cluster.hpp"
#include "harness/engine/crash.hpp"
#include "locogym/error.hpp"
#include "locogym/options.hpp"

namespace locogym::cli {
namespace {

// CLI11 would only say that the word was not expected.
void refuse_leftovers(const CLI::App& app) {
  for (const CLI::App* inner : app.get_subcommands()) refuse_leftovers(*inner);
  const std::vector<std::string> leftovers = app.remaining();
  const auto first = std::ranges::find_if(leftovers, [](const std::string& word) { return word != "--"; });
  if (first == leftovers.end()) return;
  const std::string word = first->substr(0, first->find('='));
  std::vector<std::string> known;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : app.get_options(
             [](const CLI::Option* o) { return o->nonpositional() && !o->get_group().empty(); })) {
      known.push_back(option->get_name());
    }
    throw UsageError(fmt::format("`{}` has no option '{}'. {}", app.get_name(), word, suggest(word, known)));
  }
  for (const CLI::App* inner : app.get_subcommands({})) known.push_back(inner->get_name());
  if (!known.empty()) throw UsageError(fmt::format("unknown command '{}'. {}", word, suggest(word, known)));
  throw UsageError(
      fmt::format("`{0}` does not take '{1}'; see `locogym {0} --help`", app.get_name(), *first));
}

int run_program(int argc, char** argv) {
  CLI::App program("locogym: a gym for low-communication distributed training", "locogym");
  program.allow_extras()->require_subcommand(0, 1);
  program.set_version_flag("--version", fmt::format("locogym {}", Installation::version()));
  program.footer("Exit status: 0 done; 1 a run or check failed; 2 bad usage or input.");
  std::vector<std::unique_ptr<Subcommand>> commands;
  for (const auto& [place, factory] : subcommand_factories()) commands.push_back(factory(program));
  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    program.exit(request, text);
    print_result(text.str());
    return kDone;
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see --help", error.what()));
  }
  refuse_leftovers(program);
  for (const auto& command : commands) {
    if (!command->was_chosen()) continue;
    if (Cluster::launched_size() > 1 && !command->runs_under_mpi()) {
      throw UsageError(fmt::format(
          "only `run` and `resume` spread over MPI ranks; start this command without mpirun or srun. {}",
          Cluster::kToRunAlone));
    }
    return command->run();
  }
  print_message(program.help());
  return kBadInput;
}

int report(const std::exception& error, int status) {
  is_driven() ? tell_driver("error", {{"message", error.what()}})
              : print_message(std::string("locogym: ") + error.what());
  return status;
}

}  // namespace
}  // namespace locogym::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  namespace cli = locogym::cli;
  cli::reserve_standard_output();
  locogym::find_driver();
  locogym::catch_crashes();
  locogym::skip_library_teardown();
  try {
    locogym::Installation::introduce_bundle();
    return cli::run_program(argc, argv);
  } catch (const locogym::UsageError& error) {
    return cli::report(error, locogym::kBadInput);
  } catch (const std::exception& error) {
    return cli::report(error, locogym::kFailed);
  }
}
