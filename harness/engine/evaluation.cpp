#include "harness/engine/evaluation.hpp"

#include <cmath>
#include <cstring>

#include "harness/comm/archive.hpp"
#include "locogym/hash.hpp"
#include "locogym/linalg.hpp"

namespace locogym {
namespace {

bool same_bits(const at::Tensor& a, const at::Tensor& b) {
  if (a.numel() == 0) return true;
  if (a.is_cpu() && b.is_cpu()) return std::memcmp(a.const_data_ptr(), b.const_data_ptr(), a.nbytes()) == 0;
  return a.view(at::kInt).equal(b.to(a.device()).view(at::kInt));
}

std::vector<at::Tensor> each(const std::vector<Weights>& local, at::Tensor Weights::* region) {
  std::vector<at::Tensor> tensors;
  tensors.reserve(local.size());
  for (const Weights& weights : local) tensors.push_back(weights.*region);
  return tensors;
}

// Adds up one table that the processes filled in disjoint places. Adding zeros changes no bit.
at::Tensor pooled(HarnessTraffic& traffic, const at::Tensor& table, size_t local_nodes) {
  if (traffic.processes() == 1) return table;
  std::vector<at::Tensor> inputs(local_nodes, at::zeros({table.numel()}, table.options()));
  inputs.front() = table.view({-1});
  return traffic.all_reduce(inputs, Reduce::sum).view(table.sizes());
}

// Each metric's mean over the batches that have it. A process has filled in only its own batches.
std::vector<results::CurvePoint> mean_metrics(HarnessTraffic& traffic, std::vector<Metrics> by_batch,
                                              const at::Tensor& weights) {
  if (traffic.processes() > 1) {
    for (const std::string& bytes : traffic.all_gather(Packer()(by_batch).take())) {
      auto others = Unpacker(bytes).next<std::vector<Metrics>>();
      for (size_t batch = 0; batch < by_batch.size(); ++batch) by_batch[batch].merge(others.at(batch));
    }
  }
  const auto weight = weights.accessor<double, 1>();
  Metrics sums;
  Metrics total_weights;
  for (int64_t batch = 0; batch < std::ssize(by_batch); ++batch) {
    for (const auto& [name, value] : by_batch[batch]) {
      sums[name] += value * weight[batch];
      total_weights[name] += weight[batch];
    }
  }
  std::vector<results::CurvePoint> means;
  for (const auto& [name, sum] : sums) means.push_back({name, sum / total_weights[name]});
  return means;
}

results::Quality score(HarnessTraffic& traffic, Scheduler& scheduler, const Workload& workload,
                       const Weights& weights, const ParallelFor& for_each_pass) {
  // A row a batch: summed loss, summed accuracy, weight, weight with an accuracy.
  const int64_t batches = workload.validation_batches();
  const at::Tensor table = at::zeros({batches, 4}, at::kDouble);
  auto* rows = table.data_ptr<double>();
  std::vector<Metrics> metrics(batches);
  for_each_pass(batches, [&](int64_t batch) {
    if (batch % traffic.processes() != traffic.process()) return;
    if (scheduler.stop_cause()) throw RunStopped{};
    BatchScore result = workload.validate(weights, batch);
    const std::array row{result.loss * result.weight, result.accuracy.value_or(0) * result.weight,
                         result.weight, result.accuracy ? result.weight : 0};
    std::ranges::copy(row, rows + batch * 4);
    metrics[batch] = std::move(result.metrics);
  });
  const at::Tensor whole = pooled(traffic, table, scheduler.share().count);
  const at::Tensor totals = whole.sum(0);
  const auto* total = totals.const_data_ptr<double>();
  return {total[0] / total[2], total[3] > 0 ? std::optional(total[1] / total[3]) : std::nullopt,
          mean_metrics(traffic, std::move(metrics), whole.select(1, 2))};
}

double drift(HarnessTraffic& traffic, const std::vector<Weights>& local, const Weights& mean,
             const ParallelFor& for_each_pass) {
  std::vector<at::Tensor> squares(local.size());
  for_each_pass(std::ssize(local), [&](int64_t i) {
    const at::Tensor& own = local[i].parameters;
    squares[i] = euclidean_norm(own - mean.parameters.to(own.device())).square().cpu().view({1});
  });
  return std::sqrt(traffic.all_reduce(squares, Reduce::mean).item<double>());
}

std::vector<Weights> as_named(std::vector<Weights> local, const Named& named) {
  for (size_t i = 0; i < named.by_node.size(); ++i) {
    if (named.by_node[i].defined()) local[i].parameters = named.by_node[i];
  }
  return local;
}

bool has_any_node_named(HarnessTraffic& traffic, const Named& named) {
  const bool has_here = std::ranges::any_of(named.by_node, &at::Tensor::defined);
  return traffic.processes() == 1 ? has_here
                                  : std::ranges::count(traffic.all_gather(has_here ? "yes" : ""), "yes") > 0;
}

}  // namespace

Merged merge_replicas(HarnessTraffic& traffic, const std::vector<Weights>& local) {
  const at::Device device = local.front().parameters.device();
  Weights node0 = local.front();
  for (const auto region : {&Weights::parameters, &Weights::buffers, &Weights::counters}) {
    node0.*region = traffic.from_node0(node0.*region).to(device);
  }
  const auto& entries = node0.layout->entries();
  const auto is_averaged = [&](int slot) {
    return entries[slot].is_trained() || entries[slot].spec.kind == TensorKind::buffer;
  };
  // Whole replicas first, since a GPU is waited for at each comparison.
  std::vector<Weights> others;
  std::ranges::copy_if(local, std::back_inserter(others), [&](const Weights& own) {
    return !same_bits(own.parameters, node0.parameters) || !same_bits(own.buffers, node0.buffers);
  });
  at::Tensor differs = at::zeros({std::ssize(entries)}, at::kInt);
  for (int slot = 0; slot < std::ssize(entries); ++slot) {
    differs.data_ptr<int>()[slot] = is_averaged(slot) && std::ranges::any_of(others, [&](const Weights& own) {
                                      return !same_bits(own.view(slot), node0.view(slot));
                                    });
  }
  differs = pooled(traffic, differs, local.size());
  Merged merged{node0, node0};
  if (!differs.any().item<bool>()) return merged;

  for (const auto region : {&Weights::parameters, &Weights::buffers}) {
    merged.mean.*region = traffic.all_reduce(each(local, region), Reduce::mean).to(device);
  }
  for (int slot = 0; slot < std::ssize(entries); ++slot) {
    if (differs.const_data_ptr<int>()[slot] != 0) {
      merged.differing_bytes += entries[slot].elements * static_cast<int64_t>(sizeof(float));
    } else if (is_averaged(slot)) {
      merged.mean.view(slot).copy_(node0.view(slot));  // (x + x + x) / 3 need not be x
    }
  }
  return merged;
}

results::Evaluation evaluate(Crew& crew, const Workload& workload, const std::vector<Weights>& local,
                             int nodes, const Named& named) {
  const at::Device device = local.front().parameters.device();
  const ParallelFor for_each_pass = std::bind_front(&Crew::for_each_pass, &crew, device);
  const auto quality_of = [&](const Weights& weights) {
    return score(crew.traffic, crew.scheduler, workload, weights, for_each_pass);
  };
  const Merged merged = merge_replicas(crew.traffic, as_named(local, named));
  const bool is_servers = named.by_server.defined();
  Weights scored = merged.mean;
  if (is_servers) scored.parameters = named.by_server.to(device);

  results::Evaluation evaluation{.mean = quality_of(scored), .node0 = {}};
  const bool differ = merged.differing_bytes > 0 || is_servers;
  evaluation.node0 = differ ? quality_of(merged.node0) : evaluation.mean;
  if (!is_servers) evaluation.merge_bytes = int64_t{2} * (nodes - 1) * merged.differing_bytes;
  if (has_any_node_named(crew.traffic, named)) {
    evaluation.drift = drift(crew.traffic, local, merge_replicas(crew.traffic, local).mean, for_each_pass);
  } else if (differ) {
    evaluation.drift = drift(crew.traffic, local, merged.mean, for_each_pass);
  }
  return evaluation;
}

Weights scored_model(HarnessTraffic& traffic, const std::vector<Weights>& local, const Named& named) {
  Weights scored = merge_replicas(traffic, as_named(local, named)).mean;
  if (named.by_server.defined()) scored.parameters = named.by_server;
  return scored.to(at::kCPU);
}

std::string weights_hash(HarnessTraffic& traffic, Scheduler& scheduler, const std::vector<Weights>& local) {
  std::vector<std::string> digests(local.size());
  scheduler.parallel_for(std::ssize(local), [&](int64_t i) {
    Sha256 hash;
    for (const at::Tensor& region : {local[i].parameters, local[i].buffers, local[i].counters}) {
      const at::Tensor on_host = region.cpu();
      hash.add(on_host.const_data_ptr(), on_host.nbytes());
    }
    digests[i] = hash.hex();
  });
  std::string own;
  for (const std::string& digest : digests) own += digest;
  Sha256 hash;
  for (const std::string& part : traffic.all_gather(own)) hash.add(part);
  return hash.hex();
}

}  // namespace locogym
