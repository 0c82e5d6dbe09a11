#include "harness/studies/suite_input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "harness/base/installation.hpp"
#include "harness/base/json_input.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/units.hpp"
#include "harness/engine/run_config.hpp"
#include "harness/network/topology.hpp"
#include "harness/plugins/compiler.hpp"
#include "results/scoring/budget.hpp"

namespace locogym {
namespace {

using JsonTest = bool (*)(const Json&);

bool is_name(const Json& value) { return value.is_string() && !value.get_ref<const std::string&>().empty(); }
bool is_count(const Json& value) { return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX; }
bool is_positive(const Json& value) { return value.is_number() && value.get<double>() > 0; }

const Json& required(const Json& object, const char* key, JsonTest is_valid, std::string_view wanted,
                     const std::string& what) {
  if (!object.contains(key)) throw UsageError(fmt::format("{} has no '{}'; give {}", what, key, wanted));
  if (is_valid(object[key])) return object[key];
  throw UsageError(fmt::format("'{}' of {} is {:.80}; give {}", key, what, dump(object[key]), wanted));
}

std::optional<double> optional_limit(const Json& object, const char* key, const std::string& what) {
  if (!object.contains(key) || object[key].is_null()) return std::nullopt;
  return required(object, key, is_positive, "a number above zero", what).get<double>();
}

std::string versioned_name(const Json& definition) {
  return fmt::format("{}@{}", definition["name"].get<std::string>(), definition["version"].get<int64_t>());
}

// `what` is the place that names it.
void require_baseline(const results::Suite& suite, const std::string& name, const std::string& what) {
  std::vector<std::string> names(suite.baselines.size());
  std::ranges::transform(suite.baselines, names.begin(), &results::Baseline::name);
  if (std::ranges::count(names, name) == 0)
    throw UsageError(fmt::format("{} names '{}', which is no baseline of the suite. {}", what, name,
                                 suggest(name, names)));
}

void read_budget(const Json& object, const Json& topology, results::SuiteWorkload& workload,
                 const std::string& what) {
  const char* wanted = "a simulated time above zero, such as \"200s\"";
  const double seconds = parse_duration(required(object, "budget", is_name, wanted, what).get<std::string>(),
                                        "'budget' of " + what);
  if (seconds <= 0) throw UsageError(fmt::format("'budget' of {} is 0; give {}", what, wanted));
  if (workload.step_seconds <= 0)
    throw UsageError(
        fmt::format("{} has a 'budget', which a 'step' of 0 may never spend; raise the step", what));
  workload.budget_seconds = seconds;
  workload.settings["overtime"] =
      results::Overtime::setting(workload.target_loss, seconds, priced_topology(topology, workload));
}

results::SuiteWorkload workload_from(const Json& object, const Json& topology, const std::string& suite) {
  const std::set<std::string> set_by_evaluate{"strategy", "seed",    "label",   "network",
                                              "sandbox",  "timeout", "hosting", "log"};
  std::set<std::string> run_keys;
  for (const OptionInfo& option : RunConfig::keys()) {
    if (!set_by_evaluate.contains(option.key)) run_keys.insert(option.key);
  }
  std::vector<std::string> keys{"name", "step", "target_loss", "target_measured", "budget", "baselines"};
  keys.insert(keys.end(), run_keys.begin(), run_keys.end());
  require_known_keys(object, keys, "a workload of " + suite);

  results::SuiteWorkload workload;
  workload.name = required(object, "name", is_name, "a name", "a workload of " + suite);
  const std::string what = fmt::format("workload '{}' of {}", workload.name, suite);
  workload.step_seconds = parse_duration(
      required(object, "step", is_name, "a step's compute time, such as \"50ms\"", what).get<std::string>(),
      "'step' of " + what);
  workload.target_loss = required(object, "target_loss", is_positive, "a number above zero", what);
  if (object.contains("target_measured")) {
    workload.target_is_measured = required(
        object, "target_measured", [](const Json& value) { return value.is_boolean(); }, "true or false",
        what);
  }
  // A default could change from one release to the next, and a suite must not.
  const auto require = [&](const char* key) {
    return required(
        object, key, [](const Json& value) { return !value.is_null(); }, "it as for `locogym run`", what);
  };
  const Spec model = spec_from_json(require("model"), "'model' of " + what);
  if (form_of(model.name) != Form::python) require("data");  // a PyTorch file brings its own
  const bool is_live = object.value("clock", Json()) == "live";
  for (const char* key : {"nodes", "batch", "eval_every", "eval_samples"}) require(key);
  if (!is_live || !object.contains("duration")) require("steps");
  for (const std::string& key : run_keys) {
    if (object.contains(key)) workload.settings[key] = object[key];
  }
  if (is_live) workload.settings["topology"] = priced_topology(topology, workload);
  if (object.contains("budget")) read_budget(object, topology, workload, what);
  if (object.contains("baselines")) {
    for (const auto& [name, strategy] : strategies_in(object, "baselines", what))
      workload.strategies[name] = strategy;
  }
  try {
    static_cast<void>(RunConfig(workload.settings));
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", what, error.what()));
  }
  return workload;
}

}  // namespace

std::vector<int64_t> seeds_in(const Json& object, const std::string& what) {
  const JsonTest are_seeds = [](const Json& value) {
    if (!value.is_array() || !std::ranges::all_of(value, is_count)) return false;
    return value.size() >= 3 && value.get<std::set<int64_t>>().size() == value.size();
  };
  return required(object, "seeds", are_seeds, "at least 3 different whole numbers, such as [1, 2, 3]", what);
}

std::vector<results::Baseline> strategies_in(const Json& object, const char* key, const std::string& what) {
  const JsonTest is_object = [](const Json& value) { return value.is_object(); };
  std::vector<results::Baseline> strategies;
  for (const auto& [name, value] :
       required(object, key, is_object, R"(names with strategies, such as {"diloco": "diloco:H=10"})", what)
           .items()) {
    const Spec spec = spec_from_json(value, fmt::format("'{}' in {}", name, what));
    strategies.push_back({name, value.is_string() ? value.get<std::string>() : spec.text()});
  }
  return strategies;
}

results::Suite suite_from(Json definition, const std::string& what) {
  require_known_keys(definition,
                     {"name", "version", "description", "seeds", "tuning_seed", "network",
                      "max_strategy_cost", "timeout", "workloads", "baselines", "untuned"},
                     what);
  results::Suite suite;
  suite.name = required(definition, "name", is_name, "a name", what);
  suite.version = required(definition, "version", is_count, "a whole number", what);
  suite.seeds = seeds_in(definition, what);
  suite.tuning_seed = required(definition, "tuning_seed", is_count, "a whole number", what);
  if (std::ranges::find(suite.seeds, suite.tuning_seed) != suite.seeds.end()) {
    throw UsageError(fmt::format("{} scores its tuning seed, {}; choose one that is not among 'seeds'", what,
                                 suite.tuning_seed));
  }
  suite.max_strategy_cost = optional_limit(definition, "max_strategy_cost", what);
  suite.timeout = optional_limit(definition, "timeout", what);
  suite.baselines = strategies_in(definition, "baselines", what);
  if (definition.contains("untuned")) {
    const JsonTest are_names = [](const Json& value) {
      return value.is_array() && std::ranges::all_of(value, is_name);
    };
    suite.untuned = required(definition, "untuned", are_names, "a list of baselines' names", what);
  }
  for (const std::string& name : suite.untuned) require_baseline(suite, name, "'untuned' of " + what);

  const Json network = required(
      definition, "network", [](const Json& value) { return is_name(value) || value.is_object(); },
      "a network as for --network, or a topology", what);
  const Json topology = network.is_object() ? network : topology_of(network);
  const bool is_in_place =
      network.is_object() || std::filesystem::exists(Spec::parse(network.get<std::string>()).name);
  suite.network =
      network_from(topology, is_in_place ? suite.name + "'s topology" : network.get<std::string>());
  if (suite.network.step_seconds || suite.network.flops_per_second) {
    throw UsageError(
        fmt::format("the network of {} sets a compute time; leave that to each workload's 'step'", what));
  }
  if (is_in_place) definition["network"] = topology;

  const JsonTest is_list = [](const Json& value) { return value.is_array() && !value.empty(); };
  for (const Json& object : required(definition, "workloads", is_list, "a list of one or more", what)) {
    results::SuiteWorkload workload = workload_from(object, topology, what);
    for (const auto& [name, strategy] : workload.strategies)
      require_baseline(suite, name, fmt::format("workload '{}' of {}", workload.name, what));
    if (std::ranges::count(suite.workloads, workload.name, &results::SuiteWorkload::name) > 0) {
      throw UsageError(fmt::format("{} has two workloads named '{}'; rename one", what, workload.name));
    }
    static_cast<void>(suite.network.fixed_step(RunConfig(workload.settings).nodes, 0));
    if (!results::is_live(workload.settings)) suite.network.require_no_hazards();
    suite.workloads.push_back(std::move(workload));
  }
  suite.definition = std::move(definition);
  return suite;
}

results::Suite open_suite(const std::string& text, const Json& remembered) {
  const auto from_file = [](const std::filesystem::path& path) {
    return suite_from(read_json(path, "suite file"), fmt::format("suite file '{}'", path.string()));
  };
  std::error_code absent;
  if (std::filesystem::is_regular_file(text, absent)) return from_file(text);
  std::set<std::string> names;
  // A shipped suite's former versions lie beside it, as NAME@1.json.
  for (const auto& shipped : std::filesystem::directory_iterator(Installation::shared() / "suites", absent)) {
    const std::string stem = shipped.path().stem();
    const bool is_named = stem == text || (text.starts_with(stem + "@") &&
                                           versioned_name(read_json(shipped.path(), "suite file")) == text);
    if (is_named) return from_file(shipped.path());
    names.insert(stem);
  }
  for (const Json& definition : remembered | std::views::reverse) {
    if (definition["name"] == text || versioned_name(definition) == text)
      return suite_from(definition, fmt::format("suite '{}'", text));
    names.insert(text.find('@') == std::string::npos ? definition["name"].get<std::string>()
                                                     : versioned_name(definition));
  }
  if (text.find_first_of("/.") != std::string::npos) return from_file(text);
  throw UsageError(fmt::format("unknown suite '{}'. {} Or name a JSON file.", text,
                               suggest(text, {names.begin(), names.end()})));
}

results::Suite open_evaluated_suite(const std::string& text, const Json& remembered) {
  results::Suite newest = open_suite(text, remembered);
  const Json* stored = nullptr;
  for (const Json& definition : remembered) {
    if (versioned_name(definition) == versioned_name(newest.definition)) return newest;
    if (definition["name"] == text) stored = &definition;
  }
  if (stored == nullptr) return newest;
  print_message(fmt::format("locogym: this is {}, as {} has not been evaluated in this database",
                            versioned_name(*stored), versioned_name(newest.definition)));
  return suite_from(*stored, fmt::format("suite '{}'", text));
}

Json priced_topology(const Json& network, const results::SuiteWorkload& workload) {
  Json topology = network.is_string() ? topology_of(network) : network;
  if (topology.is_object() && !topology.contains("step") && !topology.contains("tflops"))
    topology["step"] = fmt::format("{}s", workload.step_seconds);
  return topology;
}

Json remembered_suites(const std::filesystem::path& database) {
  std::error_code absent;
  if (!std::filesystem::exists(database, absent)) return Json::array();
  results::Store store = results::Store::open(database);
  return results::Trials(store).remembered_suites();
}

results::SuiteWorkload& workload_named(results::Suite& suite, const std::string& name,
                                       std::string_view remedy) {
  std::vector<std::string> names;
  for (results::SuiteWorkload& workload : suite.workloads) {
    if (workload.name == name || (name.empty() && suite.workloads.size() == 1)) return workload;
    names.push_back(workload.name);
  }
  const std::string fault = name.empty() ? "several workloads" : fmt::format("no workload '{}'", name);
  throw UsageError(fmt::format("suite '{}' has {}; {}. {}", suite.name, fault, remedy, suggest(name, names)));
}

std::vector<results::Entry> entries_named(results::Store& store, const results::Suite& suite,
                                          const std::vector<std::string>& names) {
  std::vector<results::Entry> entries = results::entries_of(store, suite);
  std::vector<std::string> known(entries.size());
  std::ranges::transform(entries, known.begin(), &results::Entry::name);
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    throw UsageError(fmt::format("suite '{}' has no entry '{}'. {}", suite.name, name, suggest(name, known)));
  }
  std::erase_if(entries, [&](const results::Entry& entry) {
    return !names.empty() && std::ranges::count(names, entry.name) == 0;
  });
  return entries;
}

}  // namespace locogym
