#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "harness/comm/meeting.hpp"

namespace locogym {

// In the message for whatever a strategy asks of lock step that only the live clock has.
inline constexpr std::string_view kNeedsLiveClock = "needs the live clock; add --clock live and a --network";

// What takes a node's calls from its Endpoint to the other nodes: the Exchange, or the live clock.
class Carrier {
 public:
  using Calls = std::vector<std::shared_ptr<PostedCall>>;

  virtual ~Carrier() = default;

  [[nodiscard]] virtual int nodes() const = 0;
  [[nodiscard]] virtual Scheduler& scheduler() const = 0;

  // Never blocks. `completed` fires once the reply is in; a send has none.
  virtual void post(const std::shared_ptr<PostedCall>& call) = 0;
  // Blocks the thread of `node` until the call completes.
  virtual void wait(int node, const std::shared_ptr<PostedCall>& call) = 0;
  // `calls` are those of the question's tickets.
  virtual Answer answer(const Question& question, const Calls& calls) = 0;
};

}  // namespace locogym
