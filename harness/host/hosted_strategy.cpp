#include "harness/host/hosted_strategy.hpp"

#include <fmt/format.h>

#include "harness/comm/endpoint.hpp"
#include "harness/host/region.hpp"
#include "harness/host/relay.hpp"
#include "locogym/strategy.hpp"

namespace locogym {
namespace {

// The replica itself is never shared: it is copied in before a call and out after it, so the child
// cannot touch it during the forward pass or an evaluation.
//
// The node is charged the child's CPU time. What this thread spends on copying and on the socket is the
// simulator's, so each restart_clock() below drops it.
class HostedStrategy final : public RequestedStrategy {
 public:
  HostedStrategy(std::shared_ptr<const Hosting> hosting, const Seat& seat)
      : RequestedStrategy(seat.node), hosting_(std::move(hosting)), endpoint_(&seat.endpoint) {
    const Layout& layout = node_.replica().layout();
    region_.emplace(layout);
    std::optional<SandboxLimits> limits;
    if (hosting_->sandbox) limits = SandboxLimits::for_model(layout.trained_elements(), node_.num_nodes());
    guest_.emplace(hosting_->start, region_->descriptor(), limits,
                   Guest::Hooks{.label = fmt::format("node {}", node_.rank()),
                                .on_line = [this](std::string line) { node_.print(std::move(line)); },
                                .while_waiting =
                                    [this] {
                                      if (endpoint_->run_has_stopped()) throw RunStopped{};
                                    },
                                .python = hosting_->python});
    relay_.emplace(node_, *endpoint_, guest_->memory_bytes());
    load(load_request(*hosting_, node_, region_->describe(layout)));
  }

 private:
  Message ask_outside_training(const Message& request) override {
    if (request.text("kind") != "save_state") region_->copy_from(node_.replica());
    Message done = guest_->call(request);
    guest_->take_nanoseconds();
    return done;
  }

  Message train(const Message& request) override {
    region_->copy_from(node_.replica());
    Message done = guest_->call(request, [this](const Message& message) { relay(message); });
    relay_->forget(done);
    region_->copy_to(node_.replica());
    charge();
    return done;
  }

  void charge() {
    endpoint_->charge(guest_->take_nanoseconds());
    endpoint_->restart_clock();
  }

  void relay(const Message& message) {
    const std::string kind = message.text("kind");
    const bool wants_reply = kind == "wait" || kind == "ask";
    if (!wants_reply && kind != "issue" && kind != "score")
      throw MalformedMessage(fmt::format("'{:.40}' was not expected", kind));
    if (hosting_->inspect && kind == "issue") std::ranges::for_each(message.tensors, hosting_->inspect);
    charge();
    wants_reply ? guest_->send(relay_->wait(message)) : relay_->issue(message);
  }

  std::shared_ptr<const Hosting> hosting_;
  Endpoint* endpoint_;
  std::optional<Region> region_;
  std::optional<Relay> relay_;
  std::optional<Guest> guest_;
};

void record_news(const Message& done, LocalNode& node) {
  constexpr size_t kMostPoints = 10000;
  constexpr size_t kLongestName = 256;
  const std::vector<std::string> names = done.texts("curves");
  if (!names.empty() && (done.tensors.size() != 1 || done.tensors[0].scalar_type() != at::kDouble ||
                         done.tensors[0].numel() != std::ssize(names))) {
    throw MalformedMessage("each curve needs one value");
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (i >= kMostPoints || names[i].size() > kLongestName) {
      throw std::runtime_error(fmt::format("log: one call may add {} points, with names of up to {} bytes",
                                           kMostPoints, kLongestName));
    }
    const at::Tensor& values = done.tensors[0];
    values.is_cpu() ? node.log(names[i], values.const_data_ptr<double>()[i])
                    : node.log_tensor(names[i], values[static_cast<int64_t>(i)]);
  }
  if (const Json rate = done.head.value("learning_rate", Json()); rate.is_number())
    node.report_learning_rate(rate.get<double>());
}

}  // namespace

Message load_request(const Hosting& hosting, const LocalNode& node, Json tensors) {
  Message load = hosting.load;
  const LocalNode::Place& place = node.place();
  load.head.update({{"kind", "load"},
                    {"rank", place.rank},
                    {"nodes", place.nodes},
                    {"steps", place.steps},
                    {"seed", place.seed},
                    {"shard_size", place.shard_size},
                    {"is_live", place.is_live},
                    {"servers", node.world()->servers},
                    {"model", std::move(tensors)},
                    {"layers", node.replica().layout().layers}});
  return load;
}

void RequestedStrategy::load(const Message& request) {
  const std::vector<std::string> names = ask_outside_training(request).texts("abilities");
  const auto has = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  abilities_ = {has("serve"), has("serve") && has("serves_regions"), has("rejoin")};
}

std::string RequestedStrategy::save_state(Node& /*node*/) {
  const Message saved = ask_outside_training({{{"kind", "save_state"}}});
  saved_overhead_ = saved.integer("overhead");
  return saved.bytes();
}

void RequestedStrategy::load_state(Node& /*node*/, std::string_view saved) {
  ask_outside_training({{{"kind", "load_state"}}, {tensor_of_bytes(saved)}});
}

void RequestedStrategy::call(const char* kind) {
  Message request{{{"kind", kind}, {"step", node_.local_step()}}};
  for (const int table : node_.replica().layout().slots(TensorKind::row_sparse))
    request.tensors.push_back(node_.replica().touched_rows(table));
  record_news(train(request), node_);
}

StrategyMaker hosted_strategy(const Hosting& hosting) {
  return [shared = std::make_shared<const Hosting>(hosting)](const Seat& seat) {
    return std::make_shared<HostedStrategy>(shared, seat);
  };
}

}  // namespace locogym
