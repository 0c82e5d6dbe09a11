// Registered modules around one local optimizer, in the order given. A JSON file given as the strategy
// holds this strategy's options:
//
//   {"optimizer": {"lr": 0.002}, "modules": [{"name": "sparta", "p": 0.01}, {"name": "diloco", "H": 20}]}

#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

std::unique_ptr<CommunicationModule> build_module(Options& options) {
  std::vector<std::string> names;
  std::vector<ModuleFactory> factories;
  for (const Component& component : registered_components()) {
    if (const auto* factory = std::get_if<ModuleFactory>(&component.factory)) {
      names.push_back(component.name);
      factories.push_back(*factory);
    }
  }
  if (!options.given("name")) options.refuse("name", "is missing. " + suggest("", names));
  const std::string name = options.choice("name", "", names, "the module");
  return factories[std::ranges::find(names, name) - names.begin()](options);
}

std::unique_ptr<Strategy> build_stack(Options& options) {
  auto strategy = std::make_unique<CommunicateOptimizeStrategy>(options);
  for (int position = 0; options.given("modules." + std::to_string(position)); ++position) {
    Options own = options.group("modules." + std::to_string(position));
    strategy->add(build_module(own));
  }
  return strategy;
}

}  // namespace

LOCOGYM_STRATEGY("stack", build_stack,
                 "modules.0=NAME, modules.1=NAME, ... in turn; a JSON file can hold these options")

}  // namespace locogym::strategies
