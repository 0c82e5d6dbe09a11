#include "locogym/plugin.hpp"

namespace locogym {
namespace {

// Only static initialisers write it, and dlopen runs those under its own lock.
struct Registry {
  std::vector<Component> components;
  std::vector<int> revisions;  // apart, since built plugins depend on the size of Component
};

Registry& registry() {
  static Registry only;
  return only;
}

}  // namespace

const std::vector<Component>& registered_components() { return registry().components; }

bool register_component(Component component) noexcept { return register_component(std::move(component), 1); }

bool register_component(Component component, int revision) noexcept {
  registry().components.push_back(std::move(component));
  registry().revisions.push_back(revision);
  return true;
}

int revision_of_component(size_t place) { return registry().revisions.at(place); }

}  // namespace locogym
