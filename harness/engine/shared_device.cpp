#include "harness/engine/shared_device.hpp"

#include <algorithm>

#include "harness/engine/failure.hpp"
#include "harness/engine/memory_fit.hpp"

namespace locogym {

SharedDevice::SharedDevice(at::Device device, std::vector<int> nodes, const Workload& workload,
                           const Weights& start, Scheduler& scheduler)
    : nodes_(std::move(nodes)), workload_(workload), scheduler_(scheduler), stream_(device), thread_(device) {
  thread_.run([&] {
    // CUDA's linear algebra is loaded by its first call, which throws if two threads make it at once.
    at::linalg_qr(at::ones({1, 1}, device));
    require_room_on_device(*start.layout, device, std::ssize(nodes_));
    most_stacked_ = workload.most_stacked(start, device, std::ssize(nodes_));
    arena_.emplace(start, device, std::ssize(nodes_));
    for (int64_t row = 0; row < arena_->rows(); ++row) places_.emplace_back(arena_->replica(row));
  });
}

SharedDevice::Place& SharedDevice::place_of(int node) {
  return places_[std::ranges::lower_bound(nodes_, node) - nodes_.begin()];
}

SharedDevice::Passed SharedDevice::pass_alone(int node, int64_t step) {
  run_passes({std::ranges::lower_bound(nodes_, node) - nodes_.begin()}, step);
  return std::move(place_of(node).passed);
}

SharedDevice::Passed SharedDevice::pass(int node, int64_t step) {
  Place& place = place_of(node);
  if (std::exchange(place.is_excused, false)) return pass_alone(node, step);
  place.done.fired = false;
  place.is_waiting = true;
  account_for_one(step);
  scheduler_.wait(node, place.done, [] { return "waiting for the other nodes of its device"; });
  return std::move(place.passed);
}

void SharedDevice::excuse(int node, int64_t step) {
  if (!std::exchange(place_of(node).is_excused, true)) account_for_one(step);
}

void SharedDevice::account_for_one(int64_t step) {
  std::unique_lock lock(mutex_);
  if (++accounted_ < places_.size()) return;
  accounted_ = 0;
  lock.unlock();
  std::vector<int64_t> rows;
  std::vector<Signal*> signals;
  for (int64_t row = 0; row < std::ssize(places_); ++row) {
    if (!std::exchange(places_[row].is_waiting, false)) continue;
    rows.push_back(row);
    signals.push_back(&places_[row].done);
  }
  run_passes(rows, step);
  scheduler_.fire_all(signals);
}

void SharedDevice::run_passes(const std::vector<int64_t>& rows, int64_t step) {
  try {
    thread_.run([&] {
      for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
        while (end < rows.size() && rows[end] == rows[end - 1] + 1) ++end;
        run_neighbours(rows[first], static_cast<int64_t>(end - first), step);
      }
    });
  } catch (...) {
    // The caller may be another node's strategy, which must not catch it.
    scheduler_.stop(std::current_exception());
    throw RunStopped{};
  }
}

void SharedDevice::run_neighbours(int64_t first, int64_t count, int64_t step) {
  const int64_t size = std::max<int64_t>(1, most_stacked_);
  for (int64_t row = first; row < first + count; row += size) {
    if (scheduler_.stop_cause()) throw RunStopped{};
    const int64_t together = std::min(size, first + count - row);
    const Stopwatch::Moment start = Stopwatch::mark(stream_.common());
    blame_node(nodes_[row], [&] {
      if (most_stacked_ > 0) {
        run_stacked(row, together, step);
      } else {
        places_[row].passed.score = workload_.compute_gradients(places_[row].replica, nodes_[row], step);
      }
    });
    const Stopwatch::Lap lap{start, Stopwatch::mark(stream_.common())};
    for (int64_t i = 0; i < together; ++i) places_[row + i].passed.lap = lap;
  }
  const at::Tensor finite = arena_->gradients_are_finite(first, count);
  for (int64_t i = 0; i < count; ++i) places_[first + i].passed.gradients_are_finite = finite[i];
}

void SharedDevice::run_stacked(int64_t first, int64_t count, int64_t step) {
  auto stack = stacks_.find({first, count});
  if (stack == stacks_.end())
    stack = stacks_.emplace(std::pair(first, count), arena_->stack(first, count)).first;
  const at::Tensor losses =
      workload_.compute_stacked_gradients(stack->second, std::span(nodes_).subspan(first, count), step);
  for (const auto& [table, rows] : std::exchange(stack->second.all_touched_rows(), {})) {
    for (int64_t i = 0; i < count; ++i) places_[first + i].replica.all_touched_rows()[table] = rows[i];
  }
  for (int64_t i = 0; i < count; ++i) places_[first + i].passed.score = {losses[i]};
}

}  // namespace locogym
