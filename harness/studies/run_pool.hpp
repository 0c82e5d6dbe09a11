#pragma once

#include <functional>
#include <list>
#include <span>

#include "harness/studies/child_run.hpp"
#include "harness/studies/known_runs.hpp"
#include "results/scoring/standing.hpp"
#include "results/store/claims.hpp"

namespace locogym {

// What became of a planned run.
struct Answer {
  enum class Kind : uint8_t {
    untried,
    finished,
    diverged,
    failed,       // by its own fault
    mishap,       // perhaps by the machine's (results::is_mishap)
    refused,      // it recorded nothing
    given_up,     // by its bar
    interrupted,  // with this process
    outdated,     // a user's file was edited while the study ran
  };

  Kind kind = Kind::untried;
  Json run{};           // its row of the view `runs`, or null
  std::string cause{};  // without a run, or if it is outdated
  bool is_bad_input = false;

  [[nodiscard]] std::string outcome() const;
  [[nodiscard]] results::Attempt as_attempt(int64_t seed) const;
};

struct PoolSettings {
  std::optional<int> jobs{};  // runs at a time; by default as many as the cores and the memory hold
  bool again = false;         // run even what the database has
};

// Gets a study its runs: from the database, from another process that is making them, or from children.
class RunPool {
 public:
  struct Hooks {
    std::function<bool(size_t index)> is_still_wanted;
    std::function<void(size_t index, const Answer&)> on_answer;
  };

  // With `shows_progress`, children print theirs.
  RunPool(results::Store& store, const PoolSettings& settings, bool shows_progress = false);

  // An answer for each plan. After an interrupt, those not begun are untried.
  std::vector<Answer> run(std::span<const PlannedRun> plans, const Hooks& hooks = {});
  // For a study that calls run() more than once: how many plans there will be in all.
  void expect(size_t plans) { expected_ = plans; }
  // Marks the answers whose users' files have been edited since they were planned, and says so.
  static void mark_outdated(std::span<const PlannedRun> plans, std::span<Answer> answers);

 private:
  struct Job {
    size_t index;
    int cores;
    std::unique_ptr<ChildRun> child;
  };

  [[nodiscard]] int cores_for(const PlannedRun& plan) const;
  [[nodiscard]] bool has_room_for(const PlannedRun& plan) const;
  bool settle_if_known(size_t index);
  void start_what_fits();
  void start(size_t index);
  bool reap();
  void settle(size_t index, Answer answer);
  [[nodiscard]] Answer answer_from(const PlannedRun& plan, const Json& run) const;

  results::Store& store_;
  PoolSettings settings_;
  bool shows_progress_;
  KnownRuns known_;
  results::Claims claims_;
  double memory_bytes_;
  size_t expected_ = 0;
  size_t settled_ = 0;

  // Of the current call of run().
  std::span<const PlannedRun> plans_;
  Hooks hooks_;
  std::vector<Answer> answers_;
  std::list<size_t> waiting_;
  std::list<Job> jobs_;
  std::exception_ptr store_error_;
};

}  // namespace locogym
