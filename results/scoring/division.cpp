#include "results/scoring/division.hpp"

#include <map>

namespace locogym::results {

std::string division_of(const Json& strategy) {
  // These built-ins are their own optimizers. Dion's option `optimizer` moves only what Dion does not.
  static const std::map<std::string, std::string> kByStrategy{
      {"demo", "sign"}, {"des-loc", "adamw"}, {"dgc", "sgd"}, {"dion", "dion"}, {"signsgd", "sign"}};
  static const std::map<std::string, std::string> kByOptimizer{
      {"adagrad", "adagrad"},    {"adam", "adamw"},      {"adamw", "adamw"}, {"muon", "muon"},
      {"muon-spectral", "muon"}, {"rmsprop", "rmsprop"}, {"sgd", "sgd"}};
  if (const auto own = kByStrategy.find(strategy["name"]); own != kByStrategy.end()) return own->second;
  Json optimizer = strategy.value("/options/optimizer"_json_pointer, Json());
  if (optimizer.is_object()) optimizer = optimizer.value("name", Json());
  const auto known = optimizer.is_string() ? kByOptimizer.find(optimizer) : kByOptimizer.end();
  return known == kByOptimizer.end() ? kOtherDivision : known->second;
}

}  // namespace locogym::results
