#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/base/json.hpp"
#include "harness/engine/workload.hpp"

namespace locogym {

// A replay case, checked whole when it is read, as a source of gradients.
class ReplayCase final : public Workload {
 public:
  // Throws UsageError naming the key that is wrong.
  explicit ReplayCase(const Json& source);

  [[nodiscard]] int nodes() const { return nodes_; }
  [[nodiscard]] int64_t steps() const { return steps_; }

  [[nodiscard]] const Layout& layout() const override { return *layout_; }
  [[nodiscard]] Weights initial_weights() const override { return Weights::initial(layout_, 0); }
  TrainingScore compute_gradients(Replica& replica, int node, int64_t step) const override;

  // The first departure from the case's `expected`, if it has one.
  [[nodiscard]] std::optional<std::string> compare(const std::vector<Weights>& weights,
                                                   int64_t wire_bytes) const;

 private:
  struct Values {
    int slot;
    at::Tensor values;
    at::Tensor rows;  // for a row-sparse gradient
  };
  using ValuesByNode = std::vector<std::vector<Values>>;

  void read_parameters(const Json& list);
  [[nodiscard]] ValuesByNode read_nodes(const Json& list, const std::string& where, bool gradients) const;
  void read_expected(const Json& expected);

  int nodes_;
  int64_t steps_;
  std::shared_ptr<const Layout> layout_;
  std::vector<ValuesByNode> gradients_;
  ValuesByNode expected_;
  double tolerance_ = 0;
  std::optional<int64_t> wire_bytes_;
  std::optional<int64_t> max_wire_bytes_;
};

}  // namespace locogym
