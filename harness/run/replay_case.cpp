#include "harness/run/replay_case.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/base/json_input.hpp"

namespace locogym {
namespace {

[[noreturn]] void bad_case(const std::string& where, std::string_view problem) {
  throw UsageError(fmt::format("replay case: {} {}", where, problem));
}

const Json& member(const Json& object, const char* key, const std::string& parent = "") {
  if (!object.contains(key)) bad_case(parent + key, "is missing");
  return object[key];
}

int64_t whole_number(const Json& value, const std::string& where, int64_t least, int64_t most = INT64_MAX) {
  if (!value.is_number_integer() || value.get<int64_t>() < least || value.get<int64_t>() > most) {
    bad_case(where, fmt::format("is {}; it must be a whole number from {}{}", dump(value).substr(0, 40),
                                least, most == INT64_MAX ? " up" : fmt::format(" to {}", most)));
  }
  return value.get<int64_t>();
}

const Json& list_at(const Json& value, const std::string& where) {
  if (!value.is_array()) bad_case(where, fmt::format("must be a list, not {}", value.type_name()));
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): always a part of the case
}

template <class T>
T optional_member(const Json& object, const char* key, const T& fallback, const std::string& parent) {
  try {
    return object.value(key, fallback);
  } catch (const Json::type_error&) {
    bad_case(parent + key, fmt::format("must be like {}", Json(fallback).dump()));
  }
}

at::Tensor tensor_from(const Json& list, const std::vector<int64_t>& shape, const std::string& where) {
  const int64_t count = c10::multiply_integers(shape);
  if (std::ssize(list_at(list, where)) != count) {
    bad_case(where, fmt::format("has {} values, but its shape holds {}; give them as one flat list",
                                list.size(), count));
  }
  at::Tensor tensor = at::empty(shape, at::kFloat);
  auto* next = tensor.data_ptr<float>();
  for (const Json& value : list) {
    if (!value.is_number())
      bad_case(where, fmt::format("holds {} where a number belongs", value.type_name()));
    *next++ = value.get<float>();
  }
  return tensor;
}

Role role_of(const Json& parameter, const TensorSpec& spec, const std::string& where) {
  const std::vector<std::string> names{"embedding", "hidden", "head", "vector"};
  const char* by_shape = spec.shape.size() >= 2 ? "hidden" : "vector";
  const auto name = optional_member<std::string>(
      parameter, "role", spec.kind == TensorKind::row_sparse ? "embedding" : by_shape, where);
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    bad_case(where + "role", fmt::format("'{}' is unknown. {}", name, suggest(name, names)));
  return static_cast<Role>(found - names.begin());
}

}  // namespace

ReplayCase::ReplayCase(const Json& source) {
  require_known_keys(
      source, {"strategy", "options", "nodes", "steps", "parameters", "gradients", "expected", "description"},
      "a replay case");
  nodes_ = static_cast<int>(whole_number(member(source, "nodes"), "nodes", 1, 16384));
  steps_ = whole_number(member(source, "steps"), "steps", 1);
  read_parameters(list_at(member(source, "parameters"), "parameters"));
  for (const Json& step : list_at(member(source, "gradients"), "gradients")) {
    gradients_.push_back(
        read_nodes(step, fmt::format("gradients[{}]", gradients_.size()), /*gradients=*/true));
  }
  if (gradients_.empty()) bad_case("gradients", "is empty; give at least one step");
  if (source.contains("expected")) read_expected(source["expected"]);
}

void ReplayCase::read_parameters(const Json& list) {
  std::vector<TensorSpec> specs;
  for (const Json& parameter : list) {
    const std::string where = fmt::format("parameters[{}].", specs.size());
    require_known_keys(parameter,
                       {"name", "shape", "values", "row_sparse", "frozen", "role", "block", "aliases"},
                       fmt::format("replay case: parameters[{}]", specs.size()));
    if (!member(parameter, "name", where).is_string()) bad_case(where + "name", "must be text");
    TensorSpec spec{.name = parameter["name"].get<std::string>(), .shape = {}};
    for (const Json& size : list_at(member(parameter, "shape", where), where + "shape")) {
      spec.shape.push_back(whole_number(size, where + "shape", 0, INT32_MAX));
    }
    if (optional_member(parameter, "row_sparse", false, where)) spec.kind = TensorKind::row_sparse;
    if (optional_member(parameter, "frozen", false, where)) spec.kind = TensorKind::frozen;
    spec.role = role_of(parameter, spec, where);
    spec.block =
        static_cast<int>(whole_number(parameter.value("block", Json(-1)), where + "block", -1, INT32_MAX));
    const Json aliases = parameter.value("aliases", Json::array());
    for (const Json& alias : list_at(aliases, where + "aliases")) {
      if (!alias.is_string()) bad_case(where + "aliases", "must hold text");
      spec.aliases.push_back(alias.get<std::string>());
    }
    static_cast<void>(Layout({spec}));  // refuses a shape whose size overflows
    spec.initialise = [values =
                           tensor_from(member(parameter, "values", where), spec.shape, where + "values")](
                          const at::Tensor& tensor, Random&) { tensor.copy_(values); };
    specs.push_back(std::move(spec));
  }
  layout_ = std::make_shared<Layout>(specs);
}

ReplayCase::ValuesByNode ReplayCase::read_nodes(const Json& list, const std::string& where,
                                                bool gradients) const {
  if (std::ssize(list_at(list, where)) != nodes_) {
    bad_case(where,
             fmt::format("has {} entries; it needs one for each of the {} nodes", list.size(), nodes_));
  }
  std::vector<std::string> names;
  for (const Layout::Entry& entry : layout_->entries()) names.push_back(entry.spec.name);
  ValuesByNode nodes(nodes_);
  for (int node = 0; node < nodes_; ++node) {
    require_known_keys(list[node], names, fmt::format("replay case: {}[{}]", where, node));
    for (const auto& [name, value] : list[node].items()) {
      const std::string place = fmt::format("{}[{}].{}", where, node, name);
      const auto slot = static_cast<int>(std::ranges::find(names, name) - names.begin());
      const TensorSpec& spec = layout_->entries()[slot].spec;
      if (gradients && spec.kind == TensorKind::frozen) bad_case(place, "is frozen, so it takes no gradient");
      if (!gradients || spec.kind != TensorKind::row_sparse) {
        nodes[node].push_back({slot, tensor_from(value, spec.shape, place), {}});
        continue;
      }
      require_known_keys(value, {"rows", "values"}, "replay case: " + place);
      std::vector<int64_t> rows;
      for (const Json& row : list_at(member(value, "rows", place + "."), place + ".rows")) {
        rows.push_back(whole_number(row, place + ".rows", 0, spec.shape[0] - 1));
      }
      nodes[node].push_back({slot,
                             tensor_from(member(value, "values", place + "."),
                                         {std::ssize(rows), spec.shape[1]}, place + ".values"),
                             at::tensor(rows, at::kLong)});
    }
  }
  return nodes;
}

void ReplayCase::read_expected(const Json& expected) {
  require_known_keys(expected, {"tolerance", "wire_bytes", "max_wire_bytes", "parameters"},
                     "replay case: expected");
  tolerance_ = optional_member(expected, "tolerance", 0.0, "expected.");
  if (tolerance_ < 0) bad_case("expected.tolerance", fmt::format("is {}; it must be 0 or more", tolerance_));
  for (const auto& [key, bytes] :
       {std::pair{"wire_bytes", &wire_bytes_}, {"max_wire_bytes", &max_wire_bytes_}}) {
    if (expected.contains(key)) *bytes = whole_number(expected[key], std::string("expected.") + key, 0);
  }
  if (expected.contains("parameters")) {
    expected_ = read_nodes(expected["parameters"], "expected.parameters", /*gradients=*/false);
  }
}

TrainingScore ReplayCase::compute_gradients(Replica& replica, int node, int64_t step) const {
  const at::Device device = replica.gradients().device();
  for (const Values& gradient : gradients_[step % std::ssize(gradients_)][node]) {
    if (gradient.rows.defined()) {
      replica.add_row_gradients(gradient.slot, gradient.rows.to(device), gradient.values.to(device));
    } else {
      replica.gradient(gradient.slot).add_(gradient.values.to(device));
    }
  }
  return {at::zeros({})};
}

std::optional<std::string> ReplayCase::compare(const std::vector<Weights>& weights,
                                               int64_t wire_bytes) const {
  for (size_t node = 0; node < expected_.size(); ++node) {
    for (const Values& expected : expected_[node]) {
      const at::Tensor got = weights[node].view(expected.slot).cpu().flatten();
      const at::Tensor error = (got.to(at::kDouble) - expected.values.flatten()).abs();
      if (error.le(tolerance_).all().item<bool>()) continue;
      const auto worst = error.argmax().item<int64_t>();
      return fmt::format("tensor '{}' on node {}: element {} is {}, but {} was expected (tolerance {})",
                         layout_->entries()[expected.slot].spec.name, node, worst, got[worst].item<float>(),
                         expected.values.flatten()[worst].item<float>(), tolerance_);
    }
  }
  if (wire_bytes_ && wire_bytes != *wire_bytes_) {
    return fmt::format("wire_bytes is {}, but {} was expected", wire_bytes, *wire_bytes_);
  }
  if (max_wire_bytes_ && wire_bytes > *max_wire_bytes_) {
    return fmt::format("wire_bytes is {}, but at most {} was expected", wire_bytes, *max_wire_bytes_);
  }
  return std::nullopt;
}

}  // namespace locogym
