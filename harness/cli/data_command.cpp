// `data show` and `data prepare`.

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <optional>

#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/launch/describe_data.hpp"
#include "harness/plugins/installation.hpp"
#include "harness/plugins/json_input.hpp"
#include "harness/plugins/process.hpp"
#include "results/table.hpp"

namespace locogym::cli {
namespace {

class DataCommand final : public Subcommand {
 public:
  explicit DataCommand(CLI::App& program)
      : Subcommand(program, "data", "Inspect or download a data set, or turn text into GPT-2 tokens"),
        show_(*app().add_subcommand("show",
                                    "Open data as a run would, downloading it if need be, and describe it")),
        prepare_(*app().add_subcommand("prepare", "Turn text or JSON Lines into shards of GPT-2 tokens")) {
    show_.add_option("data", data_, "as for `run --data`")->required()->type_name("DATA");
    prepare_.add_option("inputs", inputs_, "files, folders or globs")->required()->type_name("PATH");
    prepare_.add_option("--out", out_, "a new folder for the shards")->required()->type_name("FOLDER");
    prepare_
        .add_option("--validation", validation_,
                    "text to score on; by default the last tenth, up to one shard")
        ->type_name("PATH");
    prepare_
        .add_option("--tokenizer", tokenizer_,
                    "a folder with vocab.json and merges.txt; by default GPT-2's are downloaded")
        ->type_name("FOLDER");
    prepare_.add_option("--field", field_, "of JSON Lines: the field that holds the text [text]")
        ->type_name("NAME");
    prepare_.add_option("--format", format_, "auto, text or jsonl [auto]")->type_name("NAME");
    prepare_.add_option("--shard-tokens", shard_tokens_, "tokens a shard [1e8]")->type_name("N");
    prepare_.footer("Example:\n  locogym data prepare books/ --out tokens && locogym run --data tokens");
    for (CLI::App* action : {&show_, &prepare_})
      action->add_flag("--json", as_json_, "print the result as JSON");
  }

  int run() override {
    if (show_.parsed() == prepare_.parsed())
      throw UsageError(
          "`data` needs one action: `locogym data show DATA` or `locogym data prepare TEXT --out FOLDER`");
    const Json result = show_.parsed() ? describe_data(Spec::parse(data_)) : prepare();
    std::string text;
    for (const auto& [key, value] : result.items()) {
      const std::string shown = value.is_object()   ? spec_from_json(value, key).text()
                                : value.is_string() ? value.get<std::string>()
                                                    : results::dump(value);
      text += fmt::format("{:<19} {}\n", key, results::printable(shown));
    }
    wants_json() || as_json_ ? print_json(result) : print_result(text);
    return kDone;
  }

 private:
  [[nodiscard]] Json preparation_request() const {
    Options options("data prepare", {{"--format", format_}, {"--shard-tokens", shard_tokens_}});
    const auto or_null = [](const std::optional<std::string>& text) { return text ? Json(*text) : Json(); };
    return {{"inputs", inputs_},
            {"validation", validation_},
            {"out", out_},
            {"tokenizer", or_null(tokenizer_)},
            {"field", or_null(field_)},
            {"format", options.choice("--format", "auto", {"auto", "text", "jsonl"}, "")},
            {"shard_tokens", options.positive("--shard-tokens", 1, "")}};
  }

  [[nodiscard]] Json prepare() const {
    const Descriptor summary(memfd_create("summary", MFD_CLOEXEC));
    const Command command{
        .arguments = {Installation::python(), "-P", "-B", "-m", "locogym_prepare",
                      preparation_request().dump(-1, ' ', true, Json::error_handler_t::replace)},
        .environment = {{"PYTHONPATH", Installation::python_packages()}},
        .descriptors = {{STDOUT_FILENO, summary.number()}}};
    const Exit exit = wait_for_exit(spawn(command));
    if (exit.status == kBadInput) throw UsageError("no shards were written");
    if (!exit.succeeded()) {
      throw std::runtime_error(fmt::format(
          "no shards were written: '{}' {}. It needs tiktoken; LOCOGYM_PYTHON names another Python.",
          command.arguments.front(), exit.describe()));
    }
    return read_json(fmt::format("/proc/self/fd/{}", summary.number()), "the summary");
  }

  CLI::App& show_;
  CLI::App& prepare_;
  std::string data_;
  std::vector<std::string> inputs_;
  std::vector<std::string> validation_;
  std::string out_;
  std::optional<std::string> tokenizer_;
  std::optional<std::string> field_;
  std::string format_ = "auto";
  std::string shard_tokens_ = "1e8";
  bool as_json_ = false;
};

const Offer<DataCommand> kData(31);

}  // namespace

}  // namespace locogym::cli
