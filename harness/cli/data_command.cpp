// `data show` and `data prepare`.

#include <fmt/format.h>

#include <optional>

#include "harness/base/json_input.hpp"
#include "harness/base/text.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/run/describe_data.hpp"
#include "harness/run/prepare_data.hpp"

namespace locogym::cli {
namespace {

std::string description_text(const Json& description) {
  std::string text;
  const auto add = [&](std::string_view key, const std::string& shown) {
    text += fmt::format("{:<19} {}\n", key, printable(shown));
  };
  for (const auto& [key, value] : description.items()) {
    if (key == "files" || key == "domains") continue;
    add(key, value.is_object()   ? spec_from_json(value, key).text()
             : value.is_string() ? value.get<std::string>()
                                 : dump(value));
  }
  for (const Json& domain : description.value("domains", Json::array())) {
    add("domain",
        fmt::format("{}: {} {} to train on", domain["name"].get<std::string>(), dump(domain["size"]),
                    description.contains("vocabulary") ? "tokens" : "samples"));
  }
  if (!description.contains("files")) return text;
  const Json& files = description["files"];
  for (const Json& path : files["training"]) add("training_file", path);
  for (const Json& path : files["validation"]) add("validation_file", path);
  for (const Json& file : files["left_out"])
    add("left_out",
        fmt::format("{}: {}", file["path"].get<std::string>(), file["reason"].get<std::string>()));
  return text;
}

class DataCommand final : public Subcommand {
 public:
  explicit DataCommand(CLI::App& program)
      : Subcommand(program, "data", "Inspect or download a data set, or turn text into tokens"),
        show_(*app().add_subcommand("show",
                                    "Open data as a run would, downloading it if need be, and describe it")),
        prepare_(*app().add_subcommand("prepare",
                                       "Turn text, JSON Lines, Parquet or Arrow into shards of tokens")) {
    show_.add_option("data", data_, "as for `run --data`")->required()->type_name("DATA");
    prepare_.add_option("inputs", inputs_, "files, folders or globs")->required()->type_name("PATH");
    prepare_.add_option("--out", out_, "a new folder for the shards")->required()->type_name("FOLDER");
    prepare_
        .add_option("--validation", validation_,
                    "text to score on; by default the files so named, or the last tenth, up to one shard")
        ->type_name("PATH");
    prepare_
        .add_option("--tokenizer", tokenizer_,
                    "a Hugging Face tokenizer, by name or folder; by default GPT-2's")
        ->type_name("NAME");
    prepare_.add_option("--field", field_, "of records: the field that holds the text [text]")
        ->type_name("NAME");
    prepare_.add_option("--format", format_, "auto, text or jsonl [auto]")->type_name("NAME");
    prepare_.add_option("--split", split_, "names; or tail, to read every file whatever its name [names]")
        ->type_name("NAME");
    prepare_.add_option("--shard-tokens", shard_tokens_, "tokens a shard [1e8]")->type_name("N");
    prepare_.footer("Example:\n  locogym data prepare books/ --out tokens && locogym run --data tokens");
    for (CLI::App* action : {&show_, &prepare_})
      action->add_flag("--json", as_json_, "print the result as JSON");
  }

  int run() override {
    if (show_.parsed() == prepare_.parsed())
      throw UsageError(
          "`data` needs one action: `locogym data show DATA` or `locogym data prepare TEXT --out FOLDER`");
    const Json result = show_.parsed() ? describe_data(Spec::parse(data_)) : prepare_data(request());
    wants_json() || as_json_ ? print_json(result) : print_result(description_text(result));
    return kDone;
  }

 private:
  [[nodiscard]] PrepareRequest request() const {
    Options options("data prepare",
                    {{"--format", format_}, {"--split", split_}, {"--shard-tokens", shard_tokens_}});
    PrepareRequest request{
        .inputs = inputs_,
        .validation = validation_,
        .out = out_,
        .tokenizer = tokenizer_,
        .field = field_,
        .ignores_names = options.choice("--split", "names", {"names", "tail"}, "") == "tail",
        .shard_tokens = options.positive("--shard-tokens", 1, "")};
    const std::string format = options.choice("--format", "auto", {"auto", "text", "jsonl"}, "");
    if (format != "auto")
      request.format = format == "text" ? datasets::Format::text : datasets::Format::json_lines;
    return request;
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
  std::string split_ = "names";
  std::string shard_tokens_ = "1e8";
  bool as_json_ = false;
};

const Offer<DataCommand> kData(31);

}  // namespace

}  // namespace locogym::cli
