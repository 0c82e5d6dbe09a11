#pragma once

// A suite's board (docs/leaderboard.md).

#include <functional>
#include <map>
#include <optional>

#include "results/scoring/ranking.hpp"
#include "results/store/trials.hpp"

namespace locogym::results {

enum class BoardDetail : uint8_t {
  scores,
  figures,  // also the time to target at many bandwidths, and in JSON each run's timing
};

// What frames a board. Each is the best of its kind among the baselines that have been evaluated, if any.
struct Marks {
  std::optional<Standing> silent;          // it sends nothing
  std::optional<Standing> free_allreduce;  // priced as if transfers took no time
};

struct Board {
  Suite suite;
  Network network;
  BoardDetail detail = BoardDetail::scores;
  bool has_secret = false;
  std::vector<std::optional<std::string>> data_hashes{};  // by workload; none under a secret
  std::vector<double> bandwidths{};                       // of Standing::seconds_by_bandwidth
  std::string division{};                                 // empty for all
  std::vector<Standing> entries{};
  Marks marks{};
  std::optional<std::map<size_t, std::vector<std::string>>>
      failed_hurdles{};  // by given_place, if any were set
};

// Why an entry's stored run on a workload is no longer current, if it is not.
using StalenessTest =
    std::function<std::optional<std::string>(const Entry&, const SuiteWorkload&, const Json& run)>;

// With a `division`, it has only the entries of that optimizer, and their own ranks and marks. Throws
// UsageError if there are none.
Board leaderboard(Store& store, const Suite& suite, const Network& network, BoardDetail detail,
                  const std::string& division, const StalenessTest& why_outdated);

struct Hurdles {
  std::optional<double> max_loss;
  std::optional<double> max_bytes;
  std::optional<double> min_samples_per_second;
};

// An entry that lacks a figure fails its hurdle, and an outdated one fails "outdated". Returns whether all
// passed.
bool apply_hurdles(Board& board, const Hurdles& hurdles);

// Whether a run that did not finish may have been this machine's fault: its process was killed, or the disk
// was full. It is then worth running again.
bool is_mishap(const Json& run);

}  // namespace locogym::results
