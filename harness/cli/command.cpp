#include "harness/cli/command.hpp"

namespace locogym::cli {

std::multimap<int, SubcommandFactory>& subcommand_factories() {
  static std::multimap<int, SubcommandFactory> factories;
  return factories;
}

Subcommand::Subcommand(CLI::App& program, const std::string& name, const std::string& summary)
    : app_(*program.add_subcommand(name, summary)) {
  app_.add_option("--db", database_, "the results database")
      ->type_name("FILE")
      ->envname("LOCOGYM_DB")
      ->capture_default_str()
      ->check([](const std::string& path) { return path.empty() ? "it is empty; name a file" : ""; });
  app_.add_flag("--json", json_, "print the result as JSON");
}

}  // namespace locogym::cli
