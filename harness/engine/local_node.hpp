#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/engine/memory_room.hpp"
#include "harness/engine/replica.hpp"
#include "harness/toolkit/channel.hpp"
#include "locogym/node.hpp"
#include "results/store/records.hpp"

namespace locogym {

// In a node's state: the weights that it has named to score.
inline constexpr std::string_view kNamedWeights = "locogym.scored";

// What a strategy keeps in its node, by name.
struct NodeState {
  std::map<std::string, at::Tensor, std::less<>> tensors;
  std::map<std::string, int64_t, std::less<>> counters;
  std::map<std::string, Work, std::less<>> pending;
};

// The Node over a replica in this process. Its calls go to `channel`.
class LocalNode final : public Node {
 public:
  struct Place {
    int rank = 0;
    int nodes = 1;
    int64_t steps = 0;
    int64_t seed = 0;
    int64_t shard_size = 1;
    bool prefers_bf16 = false;
    bool is_live = false;
  };

  LocalNode(Place place, Replica& replica, std::shared_ptr<Channel> channel,
            std::shared_ptr<const Group> world);
  LocalNode(const LocalNode&) = delete;
  LocalNode& operator=(const LocalNode&) = delete;
  ~LocalNode() override = default;

  // Makes state() throw UsageError, before it allocates, if `nodes` nodes like this one would outgrow the
  // room, which outlives it.
  void limit_state(int nodes, const MemoryRoom& room) { limit_ = {nodes, &room}; }
  // Sets local_step() and restarts the random streams.
  void begin_step(int64_t step);
  [[nodiscard]] const Place& place() const { return place_; }
  [[nodiscard]] Replica& replica() const { return replica_; }
  [[nodiscard]] const std::shared_ptr<Channel>& channel() const { return channel_; }
  [[nodiscard]] const std::shared_ptr<const Group>& world() const { return world_; }
  NodeState& saved_state() { return state_; }
  // What the strategy has named to score, which its state keeps; undefined if nothing.
  [[nodiscard]] at::Tensor named() const;
  void keep_named(const at::Tensor& weights);
  // Adds a line to the run's log.
  void print(std::string line) { news_.log.push_back(std::move(line)); }
  // The rate, curves and log lines since the last call.
  results::NodeReport take_news();
  std::vector<std::string> take_log() { return std::exchange(news_.log, {}); }
  // Adds the logged values that are still on the device. Replace them with copies before take_news().
  void list_unread(std::vector<at::Tensor*>& scalars);

  [[nodiscard]] int rank() const override { return place_.rank; }
  [[nodiscard]] int num_nodes() const override { return place_.nodes; }
  [[nodiscard]] int64_t local_step() const override { return step_; }
  [[nodiscard]] int64_t max_steps() const override { return place_.steps; }
  [[nodiscard]] int64_t shard_size() const override { return place_.shard_size; }
  [[nodiscard]] bool prefers_bf16() const override { return place_.prefers_bf16; }
  std::span<Parameter> parameters() override { return parameters_; }
  at::Tensor& flat_parameters() override { return flat_parameters_; }
  at::Tensor& flat_gradients() override { return flat_gradients_; }
  at::Tensor& dense_parameters() override { return dense_parameters_; }
  at::Tensor& dense_gradients() override { return dense_gradients_; }
  at::Tensor touched_rows(const Parameter& table) override;
  void zero_touched_gradients() override { replica_.zero_touched_gradients(); }
  void adopt_rebound() override;
  std::span<Buffer> buffers() override { return buffers_; }
  at::Tensor& flat_buffers() override { return flat_buffers_; }
  Communicator& comm() override { return communicator_; }
  Random& random() override { return random_; }
  Random& shared_random() override { return shared_random_; }
  void log(std::string_view name, double value) override {
    news_.curves.push_back({std::string(name), value});
  }
  void log_tensor(std::string_view name, const at::Tensor& value) override;
  void report_learning_rate(double rate) override { news_.learning_rate = rate; }
  at::Tensor state(std::string_view name, const at::Tensor& initial) override;
  int64_t& counter(std::string_view name) override { return state_.counters[std::string(name)]; }
  Work& pending(std::string_view name) override { return state_.pending[std::string(name)]; }

 private:
  // A tensor handle that the strategy holds, and the memory that it should point to.
  struct Binding {
    at::Tensor* handle;
    at::Tensor home;
    std::string_view name;
    bool is_gradient;
  };

  struct Limit {
    int nodes = 1;
    const MemoryRoom* room = nullptr;
  };

  void require_room_for(std::string_view name, const at::Tensor& initial);
  void bind(at::Tensor& handle, at::Tensor home, std::string_view name, bool is_gradient = false);

  Place place_;
  Replica& replica_;
  std::shared_ptr<Channel> channel_;
  std::shared_ptr<const Group> world_;
  Communicator communicator_;
  int64_t step_ = 0;
  Random random_;
  Random shared_random_;
  at::Tensor flat_parameters_, flat_gradients_, dense_parameters_, dense_gradients_, flat_buffers_;
  std::vector<Parameter> parameters_;
  std::vector<Buffer> buffers_;
  std::vector<Binding> bindings_;
  NodeState state_;
  Limit limit_;
  double state_bytes_ = 0;
  results::NodeReport news_;
  std::map<size_t, at::Tensor> unread_;  // by place among the curves of news_
};

}  // namespace locogym
