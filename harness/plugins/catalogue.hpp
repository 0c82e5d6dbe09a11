#pragma once

// From what the user typed to components that are ready to use. Every function throws UsageError for
// an unknown name, a bad option or an unusable file.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/plugins/compiler.hpp"
#include "locogym/plugin.hpp"

namespace locogym {

// What a run records of a component.
struct Provenance {
  std::string name;  // as registered; for a strategy in a library of its own, the path
  std::vector<OptionInfo> options;
  Code code;
  std::vector<SearchInfo> searches{};
};

template <class T>
struct Built {
  std::unique_ptr<T> object;
  Provenance provenance;
};

// Makes each node's instance of a strategy. Its options have been checked.
struct StrategySource {
  std::function<std::shared_ptr<Strategy>()> create;
  Provenance provenance;
};

// The name is a built-in strategy, a C++ file, a library, or a stack of modules (.json). It runs in this
// process. `file` is the name's library, if it has been built already.
StrategySource find_strategy(const Spec& spec, const std::optional<PluginFile>& file = {});
// A JSON file of a stack's options, with the command line's settings laid over them.
Spec stack_from_file(const Spec& spec);
// For a factory that is already in this process.
StrategySource strategy_from(StrategyFactory factory, const Spec& spec);

Built<Model> build_model(const Spec& spec, const DataShape& data);
// The name is a built-in data set, a C++ file, a library, or a file or folder of data.
Built<Dataset> build_dataset(const Spec& spec);

// One entry of `locogym list`.
struct Listing {
  std::string kind;  // strategy, module, model, data or optimizer
  std::string name;
  std::string summary;
  std::vector<OptionInfo> options;
  std::vector<SearchInfo> searches{};
  std::optional<int> revision{};
};

std::vector<Listing> list_builtins();
std::vector<std::string> builtin_strategy_names();

// Empty if there is no such data set.
std::vector<OptionInfo> options_of_builtin_data(const std::string& name);
// The code of the built-in model of that name, without building it.
Code builtin_model_code(const std::string& name);
// Whether `data` names a file, folder or glob of data, rather than a data set or a plugin.
bool names_data_files(const Spec& data);

}  // namespace locogym
