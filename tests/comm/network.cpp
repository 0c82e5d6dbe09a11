#include "tests/comm/network.hpp"

#include "harness/engine/crew.hpp"
#include "harness/engine/failure.hpp"
#include "harness/engine/report_fields.hpp"

namespace locogym::test {
namespace {

std::unique_ptr<Cluster> cluster;

class MpiEnvironment final : public testing::Environment {
  void SetUp() override { cluster = Cluster::join(); }
  void TearDown() override {
    if (cluster) cluster->finish();
  }
};

[[maybe_unused]] const auto* const kEnvironment = testing::AddGlobalTestEnvironment(new MpiEnvironment);

// Throws away the packets that a run left behind, so that the next test does not meet them.
void clear_the_wires() {
  cluster->all_gather("");
  for (int rank = 0; rank < cluster->size(); ++rank) cluster->send({rank, "fence"});
  for (int fences = 0; fences < cluster->size() || cluster->is_busy();) {
    const std::optional<Packet> packet = cluster->poll();
    if (!packet) std::this_thread::sleep_for(std::chrono::microseconds(200));
    fences += packet && packet->header == "fence" ? 1 : 0;
  }
  cluster->all_gather("");
}

}  // namespace

int64_t NetworkRun::bytes() const {
  int64_t total = 0;
  for (const auto& node : traffic) {
    for (const results::Traffic& operation : node) total += operation.bytes;
  }
  return total;
}

NetworkRun try_on_nodes(int nodes, const std::function<void(const Communicator&)>& body) {
  Crew crew(nodes, /*cores=*/2, cluster.get());
  const NodeShare share = crew.scheduler.share();
  std::vector<std::shared_ptr<Endpoint>> endpoints;
  for (int node = share.first; node < share.end(); ++node)
    endpoints.push_back(std::make_shared<Endpoint>(crew.exchange, node));
  const auto run_node = [&](int node) {
    endpoints[node - share.first]->restart_clock();
    body(Communicator(endpoints[node - share.first], Group::world(nodes), node));
    crew.scheduler.meet(node, waiting_for_the_others, [&] {
      crew.traffic.act_as(node);
      crew.traffic.drain();
      crew.exchange.require_all_met();
      crew.traffic.drain();
    });
  };
  crew.scheduler.start(run_node, [&] { crew.exchange.on_stall(); });
  crew.scheduler.join(std::chrono::minutes(5));

  NetworkRun own;
  if (const std::exception_ptr cause = crew.scheduler.stop_cause())
    own.error = describe_failure(cause, 0).message;
  for (const auto& endpoint : endpoints) {
    own.traffic.push_back(endpoint->meter().traffic);
    own.traces.push_back(endpoint->take_trace());
  }
  if (!cluster) return own;
  if (!own.error.empty()) crew.transport->announce_failure(own.error, 0);
  crew.transport->close();
  clear_the_wires();
  NetworkRun all{own.error, {}, {}};
  for (const std::string& bytes : cluster->all_gather(Packer()(own.traffic, own.traces).take())) {
    Unpacker{bytes}(own.traffic, own.traces);
    all.traffic.insert(all.traffic.end(), own.traffic.begin(), own.traffic.end());
    all.traces.insert(all.traces.end(), own.traces.begin(), own.traces.end());
  }
  return all;
}

NetworkRun on_nodes(int nodes, const std::function<void(const Communicator&)>& body) {
  NetworkRun run = try_on_nodes(nodes, body);
  EXPECT_EQ(run.error, "");
  return run;
}

}  // namespace locogym::test
