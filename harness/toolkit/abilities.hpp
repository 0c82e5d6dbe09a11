#pragma once

#include "locogym/live.hpp"

namespace locogym {

// Which parts of locogym/live.hpp a strategy has.
struct Abilities {
  bool has_server = false;
  bool serves_regions = false;
  bool rejoins_itself = false;
};

// Stands in for a strategy that runs elsewhere, and so has every method, whichever that one has.
class StandIn : public Strategy, public Server, public Rejoiner {
 public:
  [[nodiscard]] virtual Abilities abilities() const = 0;
  // The bytes of the last save_state() that only frame its state, or repeat the model's tensors.
  [[nodiscard]] virtual int64_t saved_overhead() const = 0;
};

inline Abilities abilities_of(const Strategy& strategy) {
  if (const auto* stand_in = dynamic_cast<const StandIn*>(&strategy)) return stand_in->abilities();
  const auto* server = dynamic_cast<const Server*>(&strategy);
  return {server != nullptr, server != nullptr && server->serves_regions(),
          dynamic_cast<const Rejoiner*>(&strategy) != nullptr};
}

}  // namespace locogym
