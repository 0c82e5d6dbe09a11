#pragma once

// Which stored run counts for which entry of a suite. A trial is one entry on one workload and seed.

#include <optional>
#include <string>
#include <vector>

#include "results/store/store.hpp"
#include "results/store/suite.hpp"

namespace locogym::results {

// A baseline of the suite, or the latest version of a submission.
struct Entry {
  std::string name;
  std::string definition;  // a baseline's strategy; a submission's SHA-256
  Json submission{};       // its row of the view `submissions`, without the source; null for a baseline

  [[nodiscard]] bool is_baseline() const { return submission.is_null(); }
  // With the strategy that the workload gives this baseline, if it does.
  [[nodiscard]] Entry on(const SuiteWorkload& workload) const;
};

std::vector<Entry> entries_of(Store& store, const Suite& suite);

// Only trials of one contest are ever compared: it fixes the suite's name and version, the workload's
// settings, the board's secret and the data's hash.
struct Contest {
  int64_t id = 0;
  std::string data_hash;
};

struct Trial {
  std::optional<int64_t> run;
  std::string refusal;  // why there is no run
};

class Trials {
 public:
  explicit Trials(Store& store);

  // The digest of the board's secret, or empty.
  [[nodiscard]] const std::string& secret() const { return secret_; }
  void keep_secret(const std::string& digest);
  // Lists every run with this seed, present or future, in the view `secret_runs`.
  void hide_seed(int64_t seed);

  void remember(const Suite& suite);
  // The definitions of the suites that were evaluated here, one for each version, the latest last.
  Json remembered_suites();

  // It has whatever trials it had before, and is current only while none has been made so.
  Contest enter_contest(const Suite& suite, const SuiteWorkload& workload, const std::string& data_hash);
  void make_current(const Contest& contest);
  std::optional<Contest> current_contest(const Suite& suite, const SuiteWorkload& workload);

  // `seed` is the suite's, also where a secret stood another in its place.
  void record(const Contest& contest, const Entry& entry, int64_t seed, const Trial& trial);
  std::optional<Trial> find(const Contest& contest, const Entry& entry, int64_t seed);
  void forget(const Contest& contest, const Entry& entry, int64_t seed);

 private:
  Database& database_;
  std::string secret_;
};

}  // namespace locogym::results
