#include "harness/cli/board_text.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/study_flags.hpp"
#include "harness/studies/evaluate.hpp"
#include "harness/studies/suite_input.hpp"
#include "results/scoring/score_json.hpp"

namespace locogym::cli {
namespace {

class EvaluateCommand final : public Subcommand {
 public:
  explicit EvaluateCommand(CLI::App& program)
      : Subcommand(program, "evaluate",
                   "Run a suite's baselines and submitted entries that lack current results") {
    app().add_option("entries", request_.entries, "only these; by default all")->type_name("NAME");
    app()
        .add_option("--suite", request_.suite,
                    "quick, standard, fleet, gpu, a former version such as quick@1, or a JSON file")
        ->type_name("SUITE")
        ->capture_default_str();
    app()
        .add_option("--secret-file", request_.secret_file,
                    "from now on, derive seeds and a vocabulary from this text")
        ->type_name("FILE")
        ->check([](const std::string& path) { return path.empty() ? "it is empty; name a file" : ""; });
    for (const OptionInfo& key : RunConfig::keys()) {
      if (key.key != "cores" && key.key != "devices") continue;
      const auto set = [this, name = key.key](const std::string& value) { request_.placement[name] = value; };
      app()
          .add_option_function<std::string>("--" + key.key, set, key.help)
          ->type_name(key.type == "text" ? "TEXT" : "N");
    }
    add_pool_flags(app(), request_.pool);
  }

  int run() override {
    const auto [board, exit_status] = evaluate(database(), request_);
    if (board) {
      wants_json() ? print_json(json_of(*board)) : print_result(evaluation_text(*board, request_.entries));
    } else {
      print_message("locogym: interrupted; `locogym evaluate` carries on from here");
    }
    return exit_status;
  }

 private:
  EvaluateRequest request_{kDefaultSuite};
};

const Offer<EvaluateCommand> kEvaluate(51);

}  // namespace
}  // namespace locogym::cli
