#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "harness/base/exit_status.hpp"
#include "harness/base/json.hpp"

namespace locogym::cli {

inline constexpr const char* kNetworkHelp =
    "a preset (datacenter, lan, cloud, wan, broadband), a JSON topology or "
    "link:bandwidth=100Mbit,latency=20ms";

// One subcommand. Its constructor declares its arguments.
class Subcommand {
 public:
  Subcommand(CLI::App& program, const std::string& name, const std::string& summary);
  virtual ~Subcommand() = default;

  [[nodiscard]] bool was_chosen() const { return app_.parsed(); }
  [[nodiscard]] virtual bool runs_under_mpi() const { return false; }
  // Returns the exit status.
  virtual int run() = 0;

 protected:
  CLI::App& app() { return app_; }
  // --db, else $LOCOGYM_DB, else locogym.db.
  [[nodiscard]] std::filesystem::path database() const { return database_; }
  [[nodiscard]] bool wants_json() const { return json_; }

 private:
  CLI::App& app_;
  std::string database_ = "locogym.db";
  bool json_ = false;
};

using SubcommandFactory = std::unique_ptr<Subcommand> (*)(CLI::App&);

// Every subcommand, by its place in --help.
std::multimap<int, SubcommandFactory>& subcommand_factories();

// A file offers its subcommand with: const Offer<RunCommand> kRun(10);
template <class T>
struct Offer {
  explicit Offer(int place) {
    subcommand_factories().emplace(
        place, [](CLI::App& program) -> std::unique_ptr<Subcommand> { return std::make_unique<T>(program); });
  }
};

}  // namespace locogym::cli
