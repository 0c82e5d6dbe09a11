#include <fmt/format.h>

#include <cmath>

#include "locogym/optimizer.hpp"

namespace locogym {
namespace {

bool is_muon(const OptimSpec& spec) { return spec.name == "muon" || spec.name == "muon-spectral"; }

// Small models bear higher rates than the defaults, which come from large ones. Plain SGD's bear far higher.
SearchRange rates_around(double usual, const OptimSpec& spec) {
  const auto short_form = [](double rate) { return std::stod(fmt::format("{:.2g}", rate)); };
  if (is_muon(spec)) return SearchRange::logarithmic(short_form(usual / 4), short_form(13 * usual));
  if (spec.name == "sgd") return SearchRange::logarithmic(short_form(usual / 5), std::max(1.0, 2 * usual));
  return SearchRange::logarithmic(short_form(usual / 2), short_form(15 * usual));
}

}  // namespace

const std::vector<std::string>& OptimSpec::names() {
  static const std::vector<std::string> known{"adamw",   "adam", "sgd",          "rmsprop",
                                              "adagrad", "muon", "muon-spectral"};
  return known;
}

OptimSpec::OptimSpec(std::string_view spec) {
  Spec parsed = Spec::parse(spec);
  parsed.settings["name"] = parsed.name;
  Options options("optimizer", std::move(parsed.settings));
  reset(options.choice("name", "adamw", names(), ""));
  read(options);
  options.finish();
}

OptimSpec::OptimSpec(Options& options, std::string_view key, const OptimSpec& defaults) {
  Options own = options.group(key);
  const std::string chosen = own.choice("name", defaults.name, names(), "the optimizer");
  *this = chosen == defaults.name ? defaults : OptimSpec(chosen);
  const double usual_lr = lr;
  read(own);
  if (usual_lr > 0) own.search("lr", rates_around(usual_lr, *this));
  if (name == "muon-spectral") own.search("auxiliary.lr", std::nullopt);  // it follows the main rate
  // Embeddings and vectors alone bear several times the rate that hidden matrices do.
  if (name == "muon" && auxiliary->name == "adamw")
    own.search("auxiliary.lr", SearchRange::logarithmic(0.003, 0.15));
}

// From the members' initial values, which are Adam's, to this optimizer's defaults.
void OptimSpec::reset(std::string_view optimizer) {
  name = optimizer;
  if (name == "adamw") weight_decay = 0.01;
  if (name == "rmsprop" || name == "adagrad") lr = 0.01;
  if (name == "adagrad") eps = 1e-10;
  if (is_muon(*this)) {
    lr = 0.022;
    momentum = 0.9;
    auxiliary = std::make_shared<const OptimSpec>(
        name == "muon" ? "adamw" : "adamw:lr=0.022,weight_decay=0,betas=[0.9,0.99]");
  }
}

void OptimSpec::read(Options& options) {
  const Range not_negative = Range::at_least(0);
  const OptimSpec before = *this;
  lr = options.number("lr", lr, not_negative, "learning rate");
  weight_decay = options.number("weight_decay", weight_decay, not_negative, "weight decay");
  if (name == "sgd" || name == "rmsprop" || is_muon(*this)) {
    momentum =
        options.number("momentum", momentum, is_muon(*this) ? Range::decay() : not_negative, "momentum");
  }
  if (name == "sgd" || is_muon(*this)) {
    nesterov = options.flag("nesterov", nesterov && momentum > 0, "Nesterov momentum");
    if (nesterov && momentum == 0) options.refuse("nesterov", "needs a momentum above 0");
  }
  if (is_muon(*this)) {
    OptimSpec defaults = *auxiliary;
    if (name == "muon-spectral") {  // what the two shared, they go on sharing
      if (defaults.lr == before.lr) defaults.lr = lr;
      if (defaults.weight_decay == before.weight_decay) defaults.weight_decay = weight_decay;
    }
    auxiliary = std::make_shared<const OptimSpec>(options, "auxiliary", defaults);
    if (is_muon(*auxiliary)) options.refuse("auxiliary.name", "cannot update vectors; choose another");
    return;
  }
  if (name == "sgd") {
    dampening =
        options.number("dampening", dampening, Range::between(0, 1), "share of the gradient withheld");
    if (dampening != 0 && (momentum == 0 || nesterov)) {
      options.refuse("dampening", "needs a momentum above 0, and nesterov=false");
    }
  } else {
    eps = options.number("eps", eps, not_negative, "added to the denominator");
  }
  if (name == "adamw" || name == "adam") {
    const auto pair =
        options.numbers("betas", {betas[0], betas[1]}, Range::decay(), "decay of the two moments");
    betas = {pair[0], pair[1]};
    amsgrad = options.flag("amsgrad", amsgrad, "keep the largest second moment");
  }
  if (name == "rmsprop") {
    alpha = options.number("alpha", alpha, Range::between(0, 1), "decay of the squared gradient");
    centered = options.flag("centered", centered, "divide by the variance");
  }
  if (name == "adagrad") {
    lr_decay = options.number("lr_decay", lr_decay, not_negative, "decay of the rate with each step");
    initial_accumulator_value = options.number("initial_accumulator_value", initial_accumulator_value,
                                               not_negative, "start of the sum of squares");
  }
  maximize = options.flag("maximize", maximize, "climb the gradient");
}

}  // namespace locogym
