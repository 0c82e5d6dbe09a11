#pragma once

// A board from what is stored. Nothing here trains.

#include "harness/base/temporary_folder.hpp"
#include "harness/plugins/code.hpp"
#include "results/scoring/leaderboard.hpp"

namespace locogym {

struct BoardRequest {
  std::string suite{};                 // a name or a file; by default the last evaluated
  std::vector<std::string> entries{};  // to show; by default all
  std::string network{};               // in place of the suite's
  // In place of the suite's targets: each a loss, or WORKLOAD=LOSS.
  std::vector<std::string> target_losses{};
  results::BoardDetail detail = results::BoardDetail::scores;
  std::vector<std::string> budgets{};  // in place of the suite's: each a time, or WORKLOAD=TIME
  std::string division{};              // an optimizer, whose entries alone make the board
};

// Both warn of each entry that is outdated, or of which that cannot be told.
results::Board read_board(results::Store& store, const BoardRequest& request);
results::Board read_board(results::Store& store, results::Suite suite, const BoardRequest& request = {});

// Of a C++ or Python submission, which need not be opened to be known.
inline Code code_of_submission(const results::Entry& entry) {
  return {.sha256 = entry.definition, .sandboxed = true};
}

// Returns the file's path.
std::string write_submission(results::Store& store, const results::Entry& entry,
                             const TemporaryFolder& folder);

}  // namespace locogym
