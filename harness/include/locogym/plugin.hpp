#pragma once

#include <torch/version.h>

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "locogym/options.hpp"

// Rises when a library built against older headers could no longer be loaded safely.
#define LOCOGYM_INTERFACE_VERSION 1

namespace locogym {

class CommunicationModule;
class Dataset;
class Model;
class Strategy;
struct DataShape;

using StrategyFactory = std::unique_ptr<Strategy> (*)(Options&);
using ModuleFactory = std::unique_ptr<CommunicationModule> (*)(Options&);
using ModelFactory = std::unique_ptr<Model> (*)(Options&, const DataShape&);
using DatasetFactory = std::unique_ptr<Dataset> (*)(Options&);

// One registered strategy, module, model or data set.
struct Component {
  std::string name;
  std::variant<StrategyFactory, ModuleFactory, ModelFactory, DatasetFactory> factory;
  std::string summary{};
};

// What the loaded libraries have registered, in order. The macros below fill it as each one loads.
const std::vector<Component>& registered_components();
bool register_component(Component component) noexcept;
bool register_component(Component component, int revision) noexcept;
// Of the component at that place in registered_components().
int revision_of_component(size_t place);

// A factory for any class whose constructor takes the factory's arguments: locogym::make<Mine>.
template <class T>
struct Make {
  template <class Base, class... Arguments>
  using Factory = std::unique_ptr<Base> (*)(Arguments...);

  template <class Base, class... Arguments>
  operator Factory<Base, Arguments...>() const {  // NOLINT(google-explicit-constructor)
    return [](Arguments... arguments) -> std::unique_ptr<Base> { return std::make_unique<T>(arguments...); };
  }
};
template <class T>
inline constexpr Make<T> make{};

namespace detail {
template <class Factory>
bool add(const char* name, Factory factory, const char* summary = "", int revision = 1) noexcept {
  return register_component({name, factory, summary}, revision);
}
}  // namespace detail

}  // namespace locogym

#define LOCOGYM_DETAIL_QUOTE_(x) #x
#define LOCOGYM_DETAIL_QUOTE(x) LOCOGYM_DETAIL_QUOTE_(x)
#define LOCOGYM_DETAIL_JOIN_(a, b) a##b
#define LOCOGYM_DETAIL_JOIN(a, b) LOCOGYM_DETAIL_JOIN_(a, b)

// The loader reads this text from the file, and so refuses a mismatch before any of its code runs.
#ifndef LOCOGYM_DETAIL_STAMP
#define LOCOGYM_DETAIL_STAMP                                                                       \
  "interface=" LOCOGYM_DETAIL_QUOTE(LOCOGYM_INTERFACE_VERSION) ",torch=" TORCH_VERSION             \
                                                               ",cxx11_abi=" LOCOGYM_DETAIL_QUOTE( \
                                                                   _GLIBCXX_USE_CXX11_ABI)
#endif

#define LOCOGYM_DETAIL_REGISTER(Factory, ...)                                               \
  [[gnu::used]] static const char* const LOCOGYM_DETAIL_JOIN(locogym_stamp_, __COUNTER__) = \
      "locogym-plugin:" LOCOGYM_DETAIL_STAMP;                                               \
  [[maybe_unused]] static const bool LOCOGYM_DETAIL_JOIN(locogym_entry_, __COUNTER__) =     \
      ::locogym::detail::add<::locogym::Factory>(__VA_ARGS__);

// Each takes a name, a factory and, optionally, a line for `locogym list`. Use them at namespace scope.
// A built-in adds its revision, by default 1, and raises it whenever the same options give other results.
#define LOCOGYM_STRATEGY(...) LOCOGYM_DETAIL_REGISTER(StrategyFactory, __VA_ARGS__)
#define LOCOGYM_MODULE(...) LOCOGYM_DETAIL_REGISTER(ModuleFactory, __VA_ARGS__)
#define LOCOGYM_MODEL(...) LOCOGYM_DETAIL_REGISTER(ModelFactory, __VA_ARGS__)
#define LOCOGYM_DATASET(...) LOCOGYM_DETAIL_REGISTER(DatasetFactory, __VA_ARGS__)
