#include "harness/studies/submit.hpp"

#include <fmt/format.h>

#include "harness/plugins/catalogue.hpp"
#include "locogym/hash.hpp"
#include "results/store/submissions.hpp"

namespace locogym {
namespace {

results::Submission read_submission(const SubmitRequest& request) {
  const std::map<Form, std::string> languages{{Form::cpp, "cpp"}, {Form::python, "py"}, {Form::json, "json"}};
  const auto language = languages.find(form_of(request.file));
  if (language == languages.end()) {
    throw UsageError(fmt::format(
        "cannot submit '{}'; a submission is one source file, .cpp, .py or .json, without options",
        request.file));
  }
  const std::string source = read_source(request.file, "strategy file");
  results::Submission entry{request.name, request.author, language->second, source,
                            Sha256().add(source).hex()};
  results::require_acceptable(entry);
  if (std::ranges::count(builtin_strategy_names(), entry.name) > 0)
    throw UsageError(
        fmt::format("'{0}' is a built-in strategy; choose another --name, such as my-{0}", entry.name));
  return entry;
}

}  // namespace

Submitted submit(const std::filesystem::path& database, const SubmitRequest& request,
                 const std::function<void(const Finding&)>& on_finding) {
  const results::Submission entry = read_submission(request);
  results::Store store = results::Store::open_or_create(database);
  Submitted submitted;
  if (results::find_submission(store, entry).is_null()) {
    // A copy, so that the bytes that are checked are the bytes that are stored.
    const TemporaryFolder folder;
    const std::filesystem::path copy =
        folder.write(std::filesystem::path(request.file).filename(), entry.source);
    submitted.check =
        check_strategy({copy, {}}, {.sandbox = true, .timeout_seconds = request.timeout_seconds}, on_finding);
    if (!submitted.check->passed()) return submitted;
  }
  store.require_in_place();
  submitted.row = results::add_submission(store, entry);
  return submitted;
}

}  // namespace locogym
