#include "harness/run/describe_data.hpp"

#include "harness/base/json_input.hpp"
#include "harness/plugins/catalogue.hpp"
#include "locogym/dataset.hpp"

namespace locogym {

Json describe_files(const datasets::FileAccount& account) {
  Json left_out = Json::array();
  for (const auto& [path, reason] : account.left_out)
    left_out.push_back({{"path", path}, {"reason", reason}});
  return {{"training", account.training},
          {"validation", account.validation},
          {"left_out", left_out},
          {"notes", account.notes}};
}

Json describe_data(const Spec& spec) {
  const auto [dataset, provenance] = build_dataset(spec);
  const DataShape shape = dataset->shape();
  Json description{{"data", resolved_json(provenance.name, provenance.options)},
                   {"data_hash", dataset->content_hash()}};
  // Every token but a stream's or a domain's first is the target of one such window.
  const SampleShape one_token{.context = shape.vocabulary > 0 ? 1 : 0};
  if (shape.vocabulary > 0) {
    const auto tokens = [&](Split split) {
      const auto windows = dataset->samples(split, one_token);
      return windows->size() + std::max<int64_t>(1, std::ssize(domains_of(*windows)));
    };
    description.update(Json{{"vocabulary", shape.vocabulary},
                            {"training_tokens", tokens(Split::train)},
                            {"validation_tokens", tokens(Split::validation)}});
  } else {
    description.update(Json{{"classes", shape.classes},
                            {"input", shape.input},
                            {"training_samples", dataset->samples(Split::train, {})->size()},
                            {"validation_samples", dataset->samples(Split::validation, {})->size()}});
  }
  for (const Domain& domain : domains_of(*dataset->samples(Split::train, one_token)))
    description["domains"].push_back({{"name", domain.name}, {"size", domain.samples + one_token.context}});
  if (const auto* reader = dynamic_cast<const datasets::ReadsFiles*>(dataset.get()))
    description["files"] = describe_files(reader->files());
  return description;
}

}  // namespace locogym
