#include <fmt/format.h>

#include "harness/base/json_input.hpp"
#include "harness/base/table.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/run/run.hpp"

namespace locogym::cli {
namespace {

std::optional<std::string> search_of(const Listing& listing, const OptionInfo& option) {
  const auto found = std::ranges::find(listing.searches, option.key, &SearchInfo::key);
  return found == listing.searches.end() ? std::nullopt : std::optional(found->values);
}

Json json_of(const Listing& listing) {
  Json options = Json::array();
  for (const OptionInfo& option : listing.options) {
    options.push_back({{"name", option.key},
                       {"type", option.type},
                       {"default", typed_value(option, option.fallback)},
                       {"allowed", option.allowed},
                       {"help", option.help},
                       {"search", json_or_null(search_of(listing, option))}});
  }
  return {{"kind", listing.kind},
          {"name", listing.name},
          {"summary", listing.summary},
          {"options", options},
          {"revision", json_or_null(listing.revision)}};
}

std::string heading_of(const Listing& listing) {
  return printable(fmt::format("{} {}{}{}", listing.kind, listing.name, listing.summary.empty() ? "" : ": ",
                               listing.summary)) +
         "\n";
}

// Every option with its default, on as few lines as fit. An optimizer's own are listed with it.
std::string brief_text(const Listing& listing) {
  constexpr size_t kWidth = 100;
  std::string text = heading_of(listing);
  std::string line;
  for (const OptionInfo& option : listing.options) {
    const bool is_optimizer_detail = option.key.find("optimizer.") != std::string::npos &&
                                     !option.key.ends_with(".name") && !option.key.ends_with(".lr");
    if (is_optimizer_detail && listing.kind != "optimizer") continue;
    const std::string item = fmt::format("  {}={}", option.key, option.fallback);
    if (line.size() + item.size() > kWidth) text += "  " + std::exchange(line, "") + "\n";
    line += item;
  }
  return line.empty() ? text : text + "  " + line + "\n";
}

std::string full_text(const Listing& listing) {
  Table table({{"  option"},
               {"default"},
               {.title = "tuned over", .is_prose = true},
               {.title = "meaning", .is_prose = true}});
  for (const OptionInfo& option : listing.options) {
    table.add_row(
        {"  " + option.key, option.fallback, search_of(listing, option).value_or(""),
         option.type == "text" ? option.help : fmt::format("{} ({})", option.help, option.allowed)});
  }
  return heading_of(listing) + (listing.options.empty() ? "" : table.text());
}

class ListCommand final : public Subcommand {
 public:
  explicit ListCommand(CLI::App& program)
      : Subcommand(program, "list",
                   "List strategies, models and data sets, with their options and defaults") {
    app().add_option("what", wanted_,
                     "a kind (strategies, modules, models, data, optimizers); or a name, a strategy's file "
                     "or a PyTorch model's, to have "
                     "its options explained");
  }

  int run() override {
    const std::map<std::string, std::string> plurals{{"strategies", "strategy"},
                                                     {"modules", "module"},
                                                     {"models", "model"},
                                                     {"datasets", "data"},
                                                     {"optimizers", "optimizer"}};
    const std::string wanted = plurals.contains(wanted_) ? plurals.at(wanted_) : wanted_;
    std::vector<Listing> chosen;
    std::vector<std::string> names;
    for (Listing& listing : list_builtins()) {
      if (std::ranges::find(names, listing.name) == names.end()) names.push_back(listing.name);
      if (wanted.empty() || wanted == listing.kind || wanted == listing.name)
        chosen.push_back(std::move(listing));
    }
    if (chosen.empty()) {
      if (wanted.find_first_of(".:") == std::string::npos) {
        throw UsageError(fmt::format("there is no component '{}'. {}", wanted, suggest(wanted, names)));
      }
      const auto [kind, own] = describe_file(Spec::parse(wanted));
      chosen.push_back({kind, wanted, "", own.options, own.searches});
    }
    Json all = Json::array();
    std::string text;
    for (const Listing& listing : chosen) {
      all.push_back(json_of(listing));
      text +=
          (text.empty() ? "" : "\n") + (wanted == listing.name ? full_text(listing) : brief_text(listing));
    }
    wants_json() ? print_json(all) : print_result(text);
    return kDone;
  }

 private:
  std::string wanted_;
};

const Offer<ListCommand> kList(30);

}  // namespace

}  // namespace locogym::cli
