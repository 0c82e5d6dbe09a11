#include "results/store/trials.hpp"

namespace locogym::results {

Entry Entry::on(const SuiteWorkload& workload) const {
  const auto own = workload.strategies.find(name);
  return is_baseline() && own != workload.strategies.end() ? Entry{name, own->second} : *this;
}

std::vector<Entry> entries_of(Store& store, const Suite& suite) {
  std::vector<Entry> entries;
  entries.reserve(suite.baselines.size());
  for (const Baseline& baseline : suite.baselines) entries.push_back({baseline.name, baseline.strategy});
  store.database().for_each(
      "SELECT id, name, version, author, language, sha256 FROM submissions s "
      "WHERE version = (SELECT max(version) FROM submissions WHERE name = s.name) ORDER BY name",
      {}, [&](const Json& row) { entries.push_back({row["name"], row["sha256"], row}); });
  return entries;
}

Trials::Trials(Store& store) : database_(store.database()) {
  const Json digest = database_.value("SELECT digest FROM secret_rows ORDER BY id DESC LIMIT 1");
  if (digest.is_string()) secret_ = digest.get<std::string>();
}

void Trials::keep_secret(const std::string& digest) {
  if (digest != secret_) database_.execute("INSERT INTO secret_rows (digest) VALUES (?)", {digest});
  secret_ = digest;
}

void Trials::hide_seed(int64_t seed) {
  database_.execute("INSERT OR IGNORE INTO secret_seed_rows VALUES (?)", {seed});
}

void Trials::remember(const Suite& suite) {
  // The column `name` is only a key. Format 1 filled it without the version.
  database_.transaction([&] {
    database_.execute("DELETE FROM suite_rows WHERE name = ? AND json_extract(definition, '$.version') = ?",
                      {suite.name, suite.version});
    database_.execute("INSERT OR REPLACE INTO suite_rows (name, definition) VALUES (?, ?)",
                      {dump(Json::array({suite.name, suite.version})), dump(suite.definition)});
  });
}

Json Trials::remembered_suites() {
  Json definitions = Json::array();
  database_.for_each("SELECT definition FROM suite_rows ORDER BY id", {}, [&](const Json& row) {
    definitions.push_back(Json::parse(row["definition"].get<std::string>()));
  });
  return definitions;
}

Contest Trials::enter_contest(const Suite& suite, const SuiteWorkload& workload,
                              const std::string& data_hash) {
  const Json id = database_.value(
      "INSERT INTO contest_rows (suite, suite_version, workload, settings, secret, data_hash, entered) "
      "VALUES (?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET entered = entered RETURNING id",
      {suite.name, suite.version, workload.name, dump(workload.settings), secret_, data_hash});
  return {id.get<int64_t>(), data_hash};
}

void Trials::make_current(const Contest& contest) {
  database_.execute(
      "UPDATE contest_rows SET entered = (SELECT max(entered) + 1 FROM contest_rows) WHERE id = ?",
      {contest.id});
}

std::optional<Contest> Trials::current_contest(const Suite& suite, const SuiteWorkload& workload) {
  const Json rows = database_.rows(
      "SELECT id, data_hash FROM contest_rows WHERE suite = ? AND suite_version = ? AND workload = ? "
      "AND settings = ? AND secret = ? ORDER BY entered DESC, id DESC LIMIT 1",
      {suite.name, suite.version, workload.name, dump(workload.settings), secret_});
  if (rows.empty()) return std::nullopt;
  return Contest{rows[0]["id"], rows[0]["data_hash"]};
}

void Trials::record(const Contest& contest, const Entry& entry, int64_t seed, const Trial& trial) {
  database_.execute("INSERT OR REPLACE INTO trial_rows VALUES (?, ?, ?, ?, ?, nullif(?, ''))",
                    {contest.id, entry.name, entry.definition, seed, or_null(trial.run), trial.refusal});
}

std::optional<Trial> Trials::find(const Contest& contest, const Entry& entry, int64_t seed) {
  // The data can change between the start of `evaluate` and one of its runs.
  const Json rows = database_.rows(
      "SELECT t.run_id, t.refusal FROM trial_rows t LEFT JOIN run_rows r ON r.id = t.run_id "
      "WHERE t.contest_id = ? AND t.entry = ? AND t.definition = ? AND t.seed = ? "
      "AND (t.run_id IS NULL OR r.data_hash = ?)",
      {contest.id, entry.name, entry.definition, seed, contest.data_hash});
  if (rows.empty()) return std::nullopt;
  if (rows[0]["run_id"].is_null()) return Trial{std::nullopt, rows[0]["refusal"]};
  return Trial{rows[0]["run_id"].get<int64_t>(), ""};
}

void Trials::forget(const Contest& contest, const Entry& entry, int64_t seed) {
  database_.execute(
      "DELETE FROM trial_rows WHERE contest_id = ? AND entry = ? AND definition = ? AND seed = ?",
      {contest.id, entry.name, entry.definition, seed});
}

}  // namespace locogym::results
