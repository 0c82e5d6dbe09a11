#include "locogym/plugin.hpp"

namespace locogym {
namespace {

// Only static initialisers write it, and dlopen runs those under its own lock.
std::vector<Component>& component_list() {
  static std::vector<Component> components;
  return components;
}

}  // namespace

const std::vector<Component>& registered_components() { return component_list(); }

bool register_component(Component component) noexcept {
  component_list().push_back(std::move(component));
  return true;
}

}  // namespace locogym
