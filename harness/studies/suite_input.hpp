#pragma once

// From a suite's name or file to the suite. Bad input throws UsageError.

#include <string>
#include <vector>

#include "results/store/trials.hpp"

namespace locogym {

inline constexpr const char* kDefaultSuite = "quick";

// A suite's file, the name of a shipped suite, or the name of one among the `remembered` definitions. A name
// means the newest version, and NAME@2 that one.
results::Suite open_suite(const std::string& text, const Json& remembered = Json::array());

// The same, for reading a board: a name whose newest version is not among the `remembered` means the latest
// that is. It says so.
results::Suite open_evaluated_suite(const std::string& text, const Json& remembered);

// `network`, a name or a topology, as a topology with the workload's step unless it has a compute time.
Json priced_topology(const Json& network, const results::SuiteWorkload& workload);

// Trials::remembered_suites of a database that need not exist.
Json remembered_suites(const std::filesystem::path& database);

// The suite's entries with these names, or all if none are given.
std::vector<results::Entry> entries_named(results::Store& store, const results::Suite& suite,
                                          const std::vector<std::string>& names);

// The suite's only one if `name` is empty. `remedy` says how to name one of several.
results::SuiteWorkload& workload_named(results::Suite& suite, const std::string& name,
                                       std::string_view remedy);

// `what` opens every message.
results::Suite suite_from(Json definition, const std::string& what);

// Parts that a regression baseline has too. `what` names the object.
std::vector<int64_t> seeds_in(const Json& object, const std::string& what);
std::vector<results::Baseline> strategies_in(const Json& object, const char* key, const std::string& what);

}  // namespace locogym
