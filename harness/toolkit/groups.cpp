#include "locogym/groups.hpp"

#include <deque>
#include <mutex>

#include "harness/base/resources.hpp"
#include "harness/toolkit/channel.hpp"

namespace locogym {
namespace {

struct KeptShuffle {
  uint64_t first_draw;  // which tells the stream's state
  std::shared_ptr<const ShuffledNodes> nodes;
  int64_t nanoseconds;
};

KeptShuffle draw_shuffle(Random random, int nodes) {
  const int64_t began = ThreadClock::nanoseconds();
  const uint64_t first_draw = Random(random).bits();
  const at::Tensor order = random.permutation(nodes);
  ShuffledNodes shuffled{{order.const_data_ptr<int64_t>(), order.const_data_ptr<int64_t>() + nodes},
                         std::vector<int>(nodes)};
  for (int place = 0; place < nodes; ++place) shuffled.places[shuffled.order[place]] = place;
  return {first_draw, std::make_shared<ShuffledNodes>(std::move(shuffled)),
          ThreadClock::nanoseconds() - began};
}

}  // namespace

std::shared_ptr<const ShuffledNodes> shuffled_nodes(Node& node) {
  constexpr size_t kMostKept = 16;  // on the live clock, nodes may be rounds apart
  static std::mutex mutex;
  static std::deque<KeptShuffle> kept;
  const int nodes = node.num_nodes();
  const Random before = node.shared_random();
  node.shared_random().skip(nodes - 1);

  const uint64_t first_draw = Random(before).bits();
  const std::scoped_lock lock(mutex);
  for (const KeptShuffle& shuffle : kept) {
    if (shuffle.first_draw != first_draw || std::ssize(shuffle.nodes->order) != nodes) continue;
    node.comm().channel().charge_shared_work(shuffle.nanoseconds);
    return shuffle.nodes;
  }
  if (kept.size() == kMostKept) kept.pop_back();
  return kept.emplace_front(draw_shuffle(before, nodes)).nodes;
}

Communicator random_group(Node& node, int size) {
  if (size >= node.num_nodes()) return node.comm();
  const std::shared_ptr<const ShuffledNodes> shuffled = shuffled_nodes(node);
  const auto first = shuffled->order.begin() + shuffled->places[node.rank()] / size * int64_t{size};
  std::vector<int> members(first, first + std::min<int64_t>(size, shuffled->order.end() - first));
  std::ranges::sort(members);
  return node.comm().subgroup(members);
}

}  // namespace locogym
