// Sign descent on the touched rows of embedding tables, after the PyTorch optimizer
// CastedSparseEmbeddingSignSGD_Distributed.
//
// Rule: all-gather each table's touched rows and sum the gradients of equal ids; for those rows only,
//   row ← row·(1 − table_lr·table_weight_decay) − table_lr·sign(sum). The rest follows `allreduce`.
// Cost: an all-reduce of the dense parameters, and for each table an unequal all-gather of 4 + 4·width
//   bytes a touched row. Time, bytes and optimizer state do not depend on a table's size. A GPU is waited
//   for once a table and node, to learn how many rows are sent, and once more for how many change.
// Departures: a node merges its repeated ids before sending.

#include "locogym/codecs.hpp"
#include "locogym/strategy.hpp"
#include "locogym/wire.hpp"

namespace locogym::strategies {
namespace {

class SparseSignSgd final : public Strategy {
 public:
  explicit SparseSignSgd(Options& options)
      : local_step_(options),
        lr_(options.number("table_lr", kLr, Range::at_least(0), "learning rate of row-sparse tables")),
        weight_decay_(options.number("table_weight_decay", kWeightDecay, Range::at_least(0),
                                     "weight decay of touched rows")),
        wire_(options) {}

  void init_node(Node& node) override {
    const std::span<Parameter> all = node.parameters();
    const auto first_table = std::ranges::find_if(all, &Parameter::row_sparse);
    tables_ = {first_table, all.end()};
    if (tables_.empty() && (lr_ != kLr || weight_decay_ != kWeightDecay)) {
      throw UsageError(
          "sparse-signsgd: table_lr and table_weight_decay have no effect, as the model has no "
          "row-sparse table; try --model gpt-tiny:documents=256");
    }
    local_step_.init_node(node, {all.begin(), first_table});
  }

  void zero_grad(Node& node) override { node.zero_touched_gradients(); }

  void step(Node& node) override {
    wire_.average(node.comm(), node.dense_gradients());
    local_step_.step(node);
    for (const Parameter& table : tables_) step_table(node, table, lr_ * local_step_.schedule().factor(node));
  }

 private:
  void step_table(Node& node, const Parameter& table, double lr) const {
    const int64_t width = table.value.size(1);
    const at::Tensor touched = node.touched_rows(table);
    const at::Tensor merged = at::empty({0}, table.value.options().dtype(at::kByte));
    node.comm()
        .start_all_gather_unequal(join_bytes({touched.to(at::kInt), table.grad.index_select(0, touched)}))
        .wait_pieces_folded(merged, std::bind_front(merge_signs, width));
    const auto [rows, signs] = read_rows(merged, width);
    table.value.index_copy_(0, rows,
                            table.value.index_select(0, rows).mul_(1 - lr * weight_decay_).add_(signs, -lr));
  }

  // The ids of a message, and their values.
  static std::pair<at::Tensor, at::Tensor> read_rows(const at::Tensor& message, int64_t width) {
    const int64_t count = message.numel() / (4 + 4 * width);
    MessageReader reader(message);
    return {reader.take(count, at::kInt).to(at::kLong),
            reader.take(count * width, at::kFloat).view({count, width})};
  }

  // Makes `merged` a message of every row that was sent, with the sign of its sum.
  static void merge_signs(int64_t width, const std::vector<at::Tensor>& messages, const at::Tensor& merged) {
    std::vector<at::Tensor> ids(messages.size());
    std::vector<at::Tensor> gradients(messages.size());
    for (size_t sender = 0; sender < ids.size(); ++sender)
      std::tie(ids[sender], gradients[sender]) = read_rows(messages[sender], width);
    const at::Tensor rows = std::get<0>(at::_unique(at::cat(ids)));
    const at::Tensor sums = at::zeros({rows.numel(), width}, gradients.front().options());
    for (size_t sender = 0; sender < ids.size(); ++sender) {
      sums.index_add_(0, at::searchsorted(rows, ids[sender]), gradients[sender]);
    }
    const at::Tensor message = join_bytes({rows.to(at::kInt), sums.sign_()});
    merged.resize_(message.sizes()).copy_(message);
  }

  static constexpr double kLr = 1e-3;
  static constexpr double kWeightDecay = 0.01;

  LocalStep local_step_;
  double lr_;
  double weight_decay_;
  Wire wire_;  // of the dense parameters

  std::span<Parameter> tables_;
};

}  // namespace

LOCOGYM_STRATEGY("sparse-signsgd", make<SparseSignSgd>,
                 "send only the touched rows of embedding tables; step them by sign")

}  // namespace locogym::strategies
