#include "harness/plugins/catalogue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "harness/base/json_input.hpp"
#include "harness/plugins/compiler.hpp"
#include "harness/plugins/loader.hpp"
#include "locogym/model.hpp"
#include "locogym/strategy.hpp"

namespace locogym {
namespace {

// In the order of Component::factory's alternatives.
constexpr std::array<std::string_view, 4> kKinds{"strategy", "module", "model", "data"};

template <class Factory>
struct Found {
  Factory factory;
  std::string name;
  Code code;
};

template <class Factory>
std::vector<Found<Factory>> offered_by(const std::vector<const PluginLibrary*>& libraries) {
  std::vector<Found<Factory>> offered;
  for (const PluginLibrary* library : libraries) {
    size_t place = library->first_place;
    for (const Component& component : library->components) {
      const int revision = revision_of_component(place++);
      if (const auto* factory = std::get_if<Factory>(&component.factory))
        offered.push_back({*factory, component.name, {library->sha256, revision}});
    }
  }
  return offered;
}

// Finds the component that `spec` names. In a library that holds several, the setting `use` picks
// one, and is taken out of the spec. `file` is that library, if it has been built already.
template <class Factory>
Found<Factory> find_component(Spec& spec, std::string_view kind, std::optional<PluginFile> file = {}) {
  if (!file && is_native(form_of(spec.name))) file = plugin_file(spec.name);
  const bool is_library = file.has_value();
  const auto& builtins = builtin_plugins();  // always, since a plugin may use their modules
  const auto offered =
      offered_by<Factory>(is_library ? std::vector{&load_plugin(file->library, spec.name)} : builtins);
  std::vector<std::string> names;
  names.reserve(offered.size());
  for (const auto& found : offered) names.push_back(found.name);
  std::string wanted = spec.name;
  if (is_library) {
    if (offered.empty()) throw UsageError(fmt::format("'{}' registers no {}", spec.name, kind));
    const auto use = spec.settings.extract("use");
    if (use.empty() && offered.size() > 1) {
      throw UsageError(fmt::format("'{0}' holds more than one {1}; pick one with {0}:use=NAME. {2}",
                                   spec.name, kind, suggest("", names)));
    }
    wanted = use.empty() ? names.front() : use.mapped();
    if (!use.empty()) file->code.component = wanted;
  }
  const auto found = std::ranges::find(offered, wanted, &Found<Factory>::name);
  if (found == offered.end()) {
    for (const char* extension : {".cpp", ".py"}) {
      if (std::error_code absent; std::filesystem::exists(wanted + extension, absent))
        throw UsageError(
            fmt::format("unknown {0} '{1}'. Did you mean the file {1}{2}?", kind, wanted, extension));
    }
    if (kind == "model" && wanted.find('/') != std::string::npos)
      throw UsageError(
          fmt::format("unknown model '{0}'. Did you mean {1}{0}, of transformers?", wanted, kHubPrefix));
    const char* form =
        wanted.find('=') != std::string::npos ? "Options follow a colon: NAME:key=value,key=value. " : "";
    throw UsageError(fmt::format("unknown {} '{}'. {}{}", kind, wanted, form, suggest(wanted, names)));
  }
  return {found->factory, found->name, is_library ? file->code : found->code};
}

template <class Factory, class... Arguments>
auto build_component(const Found<Factory>& found, std::string_view kind, const Settings& settings,
                     const Arguments&... arguments) {
  Options options(fmt::format("{} '{}'", kind, found.name), settings);
  auto object = found.factory(options, arguments...);
  options.finish();
  return Built<typename decltype(object)::element_type>{std::move(object),
                                                        {found.name, options.declared(), found.code}};
}

// Options are declared by reading them, so a listing builds the component. One that cannot be built
// from defaults alone, such as a reader without a path, has declared its options by then.
template <class Build>
Options options_read_by(Build build) {
  Options options("");
  try {
    build(options);
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch)
  }
  return options;
}

}  // namespace

Spec stack_from_file(const Spec& spec) {
  Spec stack{"stack", spec.settings};
  stack.settings.merge(settings_from_json(read_json(spec.name, "strategy file"),
                                          fmt::format("strategy file '{}'", spec.name)));
  return stack;
}

StrategySource strategy_from(StrategyFactory factory, const Spec& spec) {
  struct Instance {
    Options options;  // outlives the strategy, which may hold a reference to it
    std::unique_ptr<Strategy> strategy;
  };
  const auto instantiate = [factory, spec] {
    auto instance =
        std::make_shared<Instance>(Instance{Options("strategy '" + spec.name + "'", spec.settings), {}});
    instance->strategy = factory(instance->options);
    instance->options.finish();
    return instance;
  };
  const Options options = instantiate()->options;
  return {.create =
              [instantiate] {
                const auto instance = instantiate();
                instance->options.forget_declarations();
                return std::shared_ptr<Strategy>(instance, instance->strategy.get());
              },
          .provenance = {spec.name, options.declared(), {}, options.searches()}};
}

StrategySource find_strategy(const Spec& spec, const std::optional<PluginFile>& file) {
  Spec named = form_of(spec.name) == Form::json ? stack_from_file(spec) : spec;
  const auto found = find_component<StrategyFactory>(named, "strategy", file);
  StrategySource source = strategy_from(found.factory, {found.name, named.settings});
  source.provenance.code = found.code;
  if (is_native(form_of(spec.name))) source.provenance.name = spec.name;
  return source;
}

Built<Model> build_model(const Spec& spec, const DataShape& data) {
  Spec named = spec;
  const auto found = find_component<ModelFactory>(named, "model");
  return build_component(found, "model", named.settings, data);
}

std::vector<std::string> builtin_strategy_names() {
  std::vector<std::string> names;
  for (const auto& found : offered_by<StrategyFactory>(builtin_plugins())) names.push_back(found.name);
  return names;
}

std::vector<OptionInfo> options_of_builtin_data(const std::string& name) {
  for (const auto& found : offered_by<DatasetFactory>(builtin_plugins())) {
    if (found.name == name) return options_read_by(found.factory).declared();
  }
  return {};
}

Code builtin_model_code(const std::string& name) {
  Spec spec{name, {}};
  return find_component<ModelFactory>(spec, "model").code;
}

bool names_data_files(const Spec& data) {
  const auto offered = offered_by<DatasetFactory>(builtin_plugins());
  const bool is_builtin =
      std::ranges::find(offered, data.name, &Found<DatasetFactory>::name) != offered.end();
  const bool looks_like_path =
      data.name.find_first_of("/.*~") != std::string::npos || std::filesystem::exists(data.name);
  return !is_builtin && looks_like_path && !is_native(form_of(data.name));
}

Built<Dataset> build_dataset(const Spec& spec) {
  Spec named = spec;
  if (names_data_files(spec)) {
    if (!named.settings.emplace("path", spec.name).second) {
      throw UsageError(fmt::format("'{}' is already a path; leave out path=", spec.name));
    }
    named.name = "files";
  }
  const auto found = find_component<DatasetFactory>(named, "data set");
  return build_component(found, "data", named.settings);
}

std::vector<Listing> list_builtins() {
  const DataShape bytes_or_images{.vocabulary = 256, .classes = 10, .input = {1, 28, 28}};
  std::vector<Listing> listings;
  for (const PluginLibrary* library : builtin_plugins()) {
    size_t place = library->first_place;
    for (const Component& component : library->components) {
      const auto build = [&](Options& options) {
        std::visit(
            [&]<class Factory>(Factory factory) {
              if constexpr (std::is_same_v<Factory, ModelFactory>) {
                factory(options, bytes_or_images);
              } else {
                factory(options);
              }
            },
            component.factory);
      };
      const Options options = options_read_by(build);
      listings.push_back({std::string(kKinds[component.factory.index()]), component.name, component.summary,
                          options.declared(), options.searches(), revision_of_component(place++)});
    }
  }
  std::ranges::stable_sort(listings, {},
                           [](const Listing& listing) { return std::ranges::find(kKinds, listing.kind); });
  for (const std::string& name : OptimSpec::names()) {
    const Options options = options_read_by(
        [&](Options& unread) { static_cast<void>(OptimSpec(unread, "optimizer", OptimSpec(name))); });
    listings.push_back({"optimizer", name, "", options.declared(), options.searches()});
  }
  return listings;
}

}  // namespace locogym
