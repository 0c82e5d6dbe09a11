#include "harness/engine/model_workload.hpp"

#include <ATen/autocast_mode.h>
#include <ATen/core/grad_mode.h>

#include "harness/engine/memory_fit.hpp"
#include "harness/engine/streams.hpp"
#include "harness/engine/validation_choice.hpp"
#include "locogym/cpu.hpp"
#include "locogym/device.hpp"

namespace locogym {
namespace {

Batch batch_on(at::Device device, const Samples& samples, std::span<const int64_t> indices) {
  Batch batch = samples.batch(indices);
  for (at::Tensor* tensor : {&batch.inputs, &batch.targets, &batch.documents}) {
    if (tensor->defined()) *tensor = upload(*tensor, device);
  }
  return batch;
}

// Switches autograd on, and autocasting if asked, for this thread while it lives.
class TrainingMode {
 public:
  TrainingMode(at::Device device, bool bf16) : type_(device.type()), bf16_(bf16) {
    if (!bf16_) return;
    at::autocast::set_autocast_dtype(type_, at::kBFloat16);
    at::autocast::set_autocast_enabled(type_, true);
    // The cache of converted weights is one for all threads. With it, whether a weight's two uses share a
    // conversion, and so how their gradients are rounded, would depend on when another node clears it.
    at::autocast::set_autocast_cache_enabled(false);
  }
  TrainingMode(const TrainingMode&) = delete;
  TrainingMode& operator=(const TrainingMode&) = delete;
  ~TrainingMode() {
    if (bf16_) at::autocast::set_autocast_enabled(type_, false);
  }

 private:
  at::AutoGradMode autograd_{true};
  at::DeviceType type_;
  bool bf16_;
};

// Seeds a GPU's default generator while it lives, and then gives it back as it was.
class BorrowedGenerator {
 public:
  BorrowedGenerator(at::Device device, uint64_t seed)
      : generator_(at::globalContext().defaultGenerator(device)), state_(generator_.get_state()) {
    generator_.set_current_seed(seed);
  }
  BorrowedGenerator(const BorrowedGenerator&) = delete;
  BorrowedGenerator& operator=(const BorrowedGenerator&) = delete;
  ~BorrowedGenerator() { generator_.set_state(state_); }

 private:
  at::Generator generator_;
  at::Tensor state_;
};

// Autograd warns of a gradient with gaps, as a stack's has between its nodes. It adds to it as to any other.
class GapsAreMeant final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("gradient layout contract") == std::string::npos) usual_->process(warning);
  }

 private:
  c10::WarningHandler* usual_ = c10::WarningUtils::get_warning_handler();
  c10::WarningUtils::WarningHandlerGuard in_its_place_{this};
};

at::Tensor stacked_backward(const Stackable& model, Pass& pass, int64_t nodes, double scale) {
  const BorrowedGenerator seeded(pass.batch().inputs.device(), pass.random().bits());
  const at::Tensor losses = model.stacked_losses(pass, nodes);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  GapsAreMeant quiet;
  losses.backward(at::full_like(losses, scale));
  return losses.detach();
}

const Stackable* stackable_part_of(const Model& model) {
  const auto* stackable = dynamic_cast<const Stackable*>(&model);
  return stackable != nullptr && stackable->stacks() ? stackable : nullptr;
}

class TrainingPass final : public Pass {
 public:
  TrainingPass(Replica& replica, Batch batch, Random random)
      : replica_(replica), batch_(std::move(batch)), random_(std::move(random)) {}

  [[nodiscard]] const Batch& batch() const override { return batch_; }
  [[nodiscard]] bool training() const override { return true; }
  Random& random() override { return random_; }
  const at::Tensor& weight(Slot slot) override { return replica_.leaf(slot.index); }
  const at::Tensor& gradient(Slot slot) override { return replica_.gradient(slot.index); }

  at::Tensor rows(Slot table, const at::Tensor& ids) override {
    if (replica_.layout().entries().at(table.index).spec.kind != TensorKind::row_sparse) {
      throw std::invalid_argument("Pass::rows needs a tensor declared as row_sparse");
    }
    lookups_.push_back({table.index, ids, replica_.table_rows(table.index, ids).requires_grad_()});
    return lookups_.back().rows;
  }

  void add_row_gradients() {
    for (const Lookup& lookup : lookups_) {
      if (lookup.rows.grad().defined())
        replica_.add_row_gradients(lookup.slot, lookup.ids, lookup.rows.grad());
    }
  }

 private:
  struct Lookup {
    int slot;
    at::Tensor ids;
    at::Tensor rows;
  };

  Replica& replica_;
  Batch batch_;
  Random random_;
  std::vector<Lookup> lookups_;
};

class EvaluationPass final : public Pass {
 public:
  EvaluationPass(const Weights& weights, Batch batch) : batch_(std::move(batch)) {
    for (int slot = 0; slot < std::ssize(weights.layout->entries()); ++slot)
      views_.push_back(weights.view(slot));
  }

  [[nodiscard]] const Batch& batch() const override { return batch_; }
  [[nodiscard]] bool training() const override { return false; }
  Random& random() override { return random_; }
  const at::Tensor& weight(Slot slot) override { return views_[slot.index]; }
  at::Tensor rows(Slot table, const at::Tensor& ids) override { return weight(table).index_select(0, ids); }
  const at::Tensor& gradient(Slot /*slot*/) override {
    throw std::logic_error("evaluation has no gradients");
  }

 private:
  Batch batch_;
  Random random_{0};
  std::vector<at::Tensor> views_;
};

std::span<const int64_t> piece_of(const std::vector<int64_t>& indices, int64_t piece, int64_t size) {
  return std::span(indices).subspan(piece * size, std::min(size, std::ssize(indices) - piece * size));
}

}  // namespace

std::vector<int64_t> labels_of(const Dataset& dataset, const Samples& samples) {
  constexpr int64_t kAtOnce = 256;
  if (dataset.shape().classes == 0) return {};
  const std::vector<int64_t> all = evenly_spaced(samples.size(), samples.size());
  std::vector<int64_t> labels;
  for (int64_t piece = 0; piece * kAtOnce < samples.size(); ++piece) {
    const at::Tensor targets = samples.batch(piece_of(all, piece, kAtOnce)).targets.contiguous();
    std::copy_n(targets.const_data_ptr<int64_t>(), targets.numel(), std::back_inserter(labels));
  }
  return labels;
}

// A window of tokens spans whatever period a text has.
ValidationSet scored_samples(const Dataset& dataset, const Samples& samples, int64_t limit) {
  if (const std::vector<Domain> domains = domains_of(samples); !domains.empty()) return {domains, limit};
  if (limit >= samples.size() || dataset.shape().vocabulary > 0)
    return ValidationSet(evenly_spaced(samples.size(), limit));
  const std::vector<int64_t> labels = labels_of(dataset, samples);
  return ValidationSet(std::ssize(labels) == samples.size() ? true_to_classes(labels, limit)
                                                            : scattered(samples.size(), limit));
}

ModelWorkload::ModelWorkload(std::unique_ptr<Dataset> dataset, std::unique_ptr<Model> model,
                             const RunConfig& config)
    : dataset_(std::move(dataset)),
      model_(std::move(model)),
      stackable_(stackable_part_of(*model_)),
      layout_(std::make_shared<Layout>(model_->tensors())),
      training_(dataset_->samples(Split::train, model_->sample_shape())),
      validation_(dataset_->samples(Split::validation, model_->sample_shape())),
      sampler_(
          training_->size(), config, [this] { return labels_of(*dataset_, *training_); },
          domains_of(*training_)),
      validation_limit_(config.validation_limit(validation_->size(), dataset_->shape().classes > 0)),
      scored_(scored_samples(*dataset_, *validation_, validation_limit_)),
      micro_batch_(config.micro_batch),
      ranks_a_gpu_(ranks_a_gpu(config)),
      seed_(config.seed),
      bf16_(config.bf16) {
  if (scored_.samples().empty()) throw UsageError("the data has no validation samples; give it some");
  micro_batch_ = fit_micro_batch(*this, config, std::bind_front(&ModelWorkload::try_passes, this));
  scored_.cut_into_batches(micro_batch_);
}

at::Tensor ModelWorkload::take_pass(Replica& replica, std::span<const int64_t> samples, Random random,
                                    double share) const {
  const at::Device device = replica.gradients().device();
  TrainingPass pass(replica, batch_on(device, *training_, samples), std::move(random));
  at::Tensor loss;
  {
    const TrainingMode mode(device, bf16_);
    loss = replica.is_stack() ? stacked_backward(*stackable_, pass, replica.nodes(), share)
                              : model_->backward(pass, share);
  }
  pass.add_row_gradients();
  return loss;
}

// An evaluation keeps no activations, but it is in fp32, and so may need more than a training pass in bf16.
void ModelWorkload::try_passes(Replica& replica, int64_t samples) const {
  const std::vector<int64_t> indices(samples * replica.nodes());
  take_pass(replica, indices, Random({0}), 1);
  const at::Device device = replica.gradients().device();
  if (device.is_cpu() || replica.is_stack()) return;
  const at::NoGradGuard no_autograd;
  EvaluationPass pass(replica.weights(), batch_on(device, *validation_, indices));
  model_->forward(pass);
}

TrainingScore ModelWorkload::compute_gradients(Replica& replica, int node, int64_t step) const {
  return {compute_stacked_gradients(replica, std::array{node}, step)};
}

int64_t ModelWorkload::most_stacked(const Weights& start, at::Device device, int64_t nodes) const {
  if (stackable_ == nullptr) return 0;
  // Such a pass keeps a GPU busy alone, with kernels that fuse more than a stack's can.
  constexpr double kAmpleFlops = 2e12;
  if (flops_a_sample() * static_cast<double>(micro_batch_) >= kAmpleFlops) return 1;
  // Fused attention refuses 65,536 sequences.
  constexpr int64_t kMostSamples = 32768;
  const int64_t fitting = fit_stack(start, device, nodes, ranks_a_gpu_, micro_batch_,
                                    std::bind_front(&ModelWorkload::try_passes, this));
  return std::clamp<int64_t>(kMostSamples / micro_batch_, 1, fitting);
}

// It also serves one node's own replica, whose loss is a scalar.
at::Tensor ModelWorkload::compute_stacked_gradients(Replica& stack, std::span<const int> nodes,
                                                    int64_t step) const {
  std::vector<std::vector<int64_t>> batches;
  for (const int node : nodes) batches.push_back(sampler_.indices(node, step));
  const int64_t batch = std::ssize(batches.front());
  at::Tensor loss;
  for (int64_t piece = 0; piece * micro_batch_ < batch; ++piece) {
    std::vector<int64_t> chosen;
    for (const std::vector<int64_t>& own : batches)
      std::ranges::copy(piece_of(own, piece, micro_batch_), std::back_inserter(chosen));
    const double share = static_cast<double>(chosen.size()) / static_cast<double>(batch * std::ssize(nodes));
    const at::Tensor part =
        take_pass(stack, chosen, random_stream(seed_, Stream::dropout, nodes.front(), step, piece), share);
    loss = loss.defined() ? loss.add(part, share) : part * share;
  }
  return loss;
}

// Revision 1 shared autocast's cache between nodes, and always scored evenly spaced samples. Before revision
// 4, no fused pass took bf16.
int ModelWorkload::harness_revision() const {
  if (bf16_ && cpu::multiplies_bf16()) return 4;
  return bf16_ || scored_.samples() != evenly_spaced(validation_->size(), validation_limit_) ? 2 : 1;
}

int64_t ModelWorkload::validation_batches() const { return scored_.batches(); }

BatchScore ModelWorkload::validate(const Weights& weights, int64_t batch) const {
  const at::NoGradGuard no_autograd;
  const std::span<const int64_t> chosen = scored_.batch(batch);
  EvaluationPass pass(weights, batch_on(weights.parameters.device(), *validation_, chosen));
  const Score score = model_->forward(pass);
  return scored_.weighed(
      batch,
      {.loss = score.loss.item<double>(),
       .accuracy = score.accuracy.defined() ? std::optional(score.accuracy.item<double>()) : std::nullopt,
       .weight = static_cast<double>(chosen.size())});
}

}  // namespace locogym
