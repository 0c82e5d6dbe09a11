#include "harness/engine/crew.hpp"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>

#include "harness/engine/report_fields.hpp"

namespace locogym {
namespace {

void prepare_compute_thread() {
  at::init_num_threads();
  at::GradMode::set_enabled(false);
}

}  // namespace

Crew::Crew(int nodes, int cores, Cluster* cluster)
    : placement{nodes, cluster != nullptr ? cluster->size() : 1},
      scheduler(placement.share(cluster != nullptr ? cluster->rank() : 0), cores, prepare_compute_thread),
      exchange(scheduler, nodes),
      traffic(exchange, placement),
      runners(scheduler.share().count) {
  if (cluster != nullptr) transport.emplace(*cluster, exchange);
}

std::vector<Weights> Crew::weights() const {
  std::vector<Weights> all;
  all.reserve(runners.size());
  for (const auto& runner : runners) all.push_back(runner->weights());
  return all;
}

std::vector<at::Tensor> Crew::named() const {
  std::vector<at::Tensor> all;
  all.reserve(runners.size());
  for (const auto& runner : runners) all.push_back(runner->node().named());
  return all;
}

void Crew::synchronise_devices() const {
  for (const auto& runner : runners) runner->stream().synchronise();
}

void Crew::for_each_pass(at::Device device, int64_t count, const std::function<void(int64_t)>& task) {
  if (device.is_cpu()) {
    scheduler.parallel_for_on_all_cores(count, task);
    return;
  }
  (*std::ranges::find(gpus, device, &SharedDevice::device))->thread().run([&] {
    for (int64_t i = 0; i < count; ++i) task(i);
  });
}

void Crew::read_from_gpus() {
  std::vector<at::Tensor*> scalars;
  for (const auto& gpu : gpus) {
    const at::Tensor finite = gpu->arena().parameters_are_finite();
    for (int64_t row = 0; row < finite.numel(); ++row) {
      NodeRunner& own = runner(gpu->nodes()[row]);
      own.set_weights_finite(finite[row]);
      own.list_unread(scalars);
    }
  }
  bring_to_host(scalars);
}

Muster Crew::muster(bool interrupted) {
  read_from_gpus();
  Muster own{.reports = {}, .findings = {}, .interrupted = interrupted};
  for (const auto& runner : runners) {
    own.reports.push_back(runner->take_report());
    own.findings.push_back(runner->not_finite());
  }
  if (placement.processes == 1) return own;

  std::vector<std::string> outgoing(placement.processes,
                                    Packer()(own.findings, interrupted, decltype(own.reports)()).take());
  outgoing.front() = Packer()(own.findings, interrupted, own.reports).take();
  Muster all;
  for (const std::string& bytes : traffic.all_to_all(std::move(outgoing))) {
    Muster part;
    Unpacker{bytes}(part.findings, part.interrupted, part.reports);
    std::ranges::move(part.findings, std::back_inserter(all.findings));
    std::ranges::move(part.reports, std::back_inserter(all.reports));
    all.interrupted = all.interrupted || part.interrupted;
  }
  return all;
}

void Crew::meet(NodeRunner& runner, const std::function<void()>& work) {
  const int node = runner.node().rank();
  runner.stream().hand_over({});
  scheduler.meet(node, waiting_for_the_others, [&] {
    const c10::OptionalStreamGuard on_common_stream(runner.stream().common());
    traffic.act_as(node);
    work();
  });
  runner.stream().take_over({});
}

}  // namespace locogym
