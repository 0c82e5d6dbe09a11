#include "results/scoring/ranking.hpp"

#include <algorithm>
#include <cmath>

namespace locogym::results {
namespace {

void mark_pareto_front(std::span<Standing> ranked) {
  const auto point_of = [](const Standing& entry) {
    return std::pair(entry.figures.final_loss->mean, entry.figures.bytes->mean);
  };
  for (Standing& entry : ranked) {
    const std::pair own = point_of(entry);
    entry.pareto = std::ranges::none_of(ranked, [&](const Standing& rival) {
      const std::pair other = point_of(rival);
      return other.first <= own.first && other.second <= own.second && other != own;
    });
  }
}

}  // namespace

std::optional<Pairing> pair_up(const Standing& a, const Standing& b) {
  if (!a.is_ranked() || !b.is_ranked() || a.seeds != b.seeds || a.seeds.size() < 2) return std::nullopt;
  const bool by_time = a.result == Result::reached && b.result == Result::reached;
  const PairedTest test =
      by_time ? test_in_pairs(a.log_seconds, b.log_seconds) : test_in_pairs(a.losses, b.losses);
  const auto [mean, low, high] = test.difference;
  return Pairing{
      a.entrant.name, b.entrant.name,
      by_time,        by_time ? Estimate{std::exp(mean), std::exp(low), std::exp(high)} : test.difference,
      test.p_value,   test.differs(),
      a.has_budget};
}

std::vector<Standing> rank(std::vector<Standing> standings) {
  for (size_t place = 0; place < standings.size(); ++place) standings[place].given_place = place;
  std::ranges::sort(standings, {}, [](const Standing& entry) {
    const Figures& figures = entry.figures;
    const auto& loss = figures.loss_at_budget ? figures.loss_at_budget : figures.final_loss;
    const auto& figure = entry.result == Result::reached ? figures.seconds_to_target : loss;
    return std::tuple(entry.result, entry.is_ranked() ? figure->mean : 0, entry.given_place);
  });
  const std::span ranked(standings.begin(), std::ranges::find(standings, false, &Standing::is_ranked));
  for (size_t place = 0; place < ranked.size(); ++place) {
    Standing& entry = ranked[place];
    entry.rank = place + 1;
    if (place + 1 == ranked.size() || ranked[place + 1].result != entry.result) continue;
    const std::optional<Pairing> pairing = pair_up(entry, ranked[place + 1]);
    entry.tied_with_next = pairing ? std::optional(!pairing->differs) : std::nullopt;
  }
  mark_pareto_front(ranked);
  return standings;
}

}  // namespace locogym::results
