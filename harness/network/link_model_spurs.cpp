// The link model's part that lets a crowd of transfers share routes.

#include <algorithm>

#include "harness/network/link_model.hpp"

namespace locogym {

int LinkModel::find_spur(const Transfer& transfer) {
  // A spur's transfers all move whenever one comes or goes.
  constexpr size_t kMostTransfers = 64;
  for (size_t i = 0; i < crossings_.size() && !spurs_.empty(); ++i) {
    const auto found = spur_of_lane_.find(crossings_[i].lane);
    if (found == spur_of_lane_.end()) continue;
    const Spur& spur = spurs_.at(found->second);
    if (spur.crossings == crossings_ && spur.most_rate == transfer.most_bytes_per_second &&
        spur.transfers.size() < kMostTransfers) {
      return found->second;
    }
    dissolve_spur_on(crossings_[i].lane);
  }
  if (transfer.loads.size() > 2) return -1;
  bool meets_a_crowd = false;
  for (const auto& [lane, weight] : crossings_) {
    if (shares_.routes_on(lane) >= crowd_) crowded_.insert(lane);
    meets_a_crowd = meets_a_crowd || crowded_.contains(lane);
  }
  if (!meets_a_crowd) return -1;
  int spur = -1;
  for (const auto& [lane, weight] : crossings_) {
    if (shares_.routes_on(lane) > 0 || crowded_.contains(lane)) continue;
    if (spur < 0) spurs_[spur = lane] = {crossings_, transfer.most_bytes_per_second};
    spur_of_lane_[lane] = spur;
  }
  return spur;
}

void LinkModel::reroute(int spur) {
  const auto found = spurs_.find(spur);
  if (found == spurs_.end()) return;
  const auto& [crossings, own_most_rate, transfers] = found->second;
  if (transfers.empty()) return dissolve_spur_on(spur);
  std::vector<FairShares::Crossing> shared;
  double most_rate = own_most_rate;
  for (const auto& [lane, weight] : crossings) {
    if (spur_of_lane_.contains(lane)) {
      most_rate =
          std::min(most_rate, shares_.capacity(lane) / (weight * static_cast<double>(transfers.size())));
    } else {
      shared.push_back({lane, weight});
    }
  }
  for (const int64_t id : transfers) move(id, shared, most_rate);
}

void LinkModel::dissolve_spur_on(int lane) {
  const auto found = spur_of_lane_.find(lane);
  if (found == spur_of_lane_.end()) return;
  const Spur spur = std::move(spurs_.extract(found->second).mapped());
  for (const FairShares::Crossing& crossing : spur.crossings) spur_of_lane_.erase(crossing.lane);
  for (const int64_t id : spur.transfers) {
    in_flight_.at(id).spur = -1;
    move(id, spur.crossings, spur.most_rate);
  }
}

void LinkModel::move(int64_t id, const std::vector<FairShares::Crossing>& crossings, double most_rate) {
  const InFlight& transfer = in_flight_.at(id);
  const double bytes = transfer.route < 0 ? transfer.size : std::max(0.0, leave_convoy(id));
  join_convoy(id, shares_.add_stream(crossings, most_rate), bytes);
}

}  // namespace locogym
