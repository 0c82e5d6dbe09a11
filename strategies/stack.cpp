// Registered modules around one local optimizer, in the order given. A JSON file given as the strategy
// holds this strategy's options:
//
//   {"optimizer": {"lr": 0.002}, "modules": [{"name": "sparta", "p": 0.01}, {"name": "diloco", "H": 20}]}
//
// Its revision rises with that of any module.

#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

std::unique_ptr<CommunicationModule> build_module(Options& options) {
  if (!options.given("name")) options.refuse("name", "is missing. " + suggest("", module_names()));
  return module_named(options.choice("name", "", module_names(), "the module"), options);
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
