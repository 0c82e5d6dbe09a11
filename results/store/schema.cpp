#include "results/store/schema.hpp"

#include <array>

namespace locogym::results {
namespace {

// The *_rows tables are private. The views are the documented interface (docs/database.md).
constexpr std::string_view kVersion1 = R"sql(
CREATE TABLE run_rows (
  id           INTEGER PRIMARY KEY AUTOINCREMENT,
  label        TEXT NOT NULL,
  status       TEXT NOT NULL CHECK (status IN ('running', 'finished', 'diverged', 'failed', 'interrupted')),
  message      TEXT,
  config       TEXT NOT NULL,
  environment  TEXT NOT NULL,
  owner        TEXT NOT NULL,
  parameters   INTEGER NOT NULL,
  data_hash    TEXT NOT NULL,
  plugin_hash  TEXT NOT NULL,
  weights_hash TEXT,
  steps        INTEGER NOT NULL DEFAULT 0,
  wall_seconds REAL NOT NULL DEFAULT 0,
  step_ms      REAL,
  started_at   TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
  ended_at     TEXT
);
CREATE TABLE step_rows (
  run_id        INTEGER NOT NULL REFERENCES run_rows ON DELETE CASCADE,
  step          INTEGER NOT NULL,
  train_loss    REAL,
  learning_rate REAL,
  wire_bytes    INTEGER NOT NULL,
  wall_seconds  REAL NOT NULL,
  PRIMARY KEY (run_id, step)
) WITHOUT ROWID;
CREATE TABLE evaluation_rows (
  run_id         INTEGER NOT NULL REFERENCES run_rows ON DELETE CASCADE,
  step           INTEGER NOT NULL,
  val_loss       REAL,
  val_accuracy   REAL,
  node0_loss     REAL,
  node0_accuracy REAL,
  drift          REAL,
  merge_bytes    INTEGER NOT NULL,
  wire_bytes     INTEGER NOT NULL,
  wall_seconds   REAL NOT NULL,
  PRIMARY KEY (run_id, step)
) WITHOUT ROWID;
CREATE TABLE traffic_rows (
  run_id    INTEGER NOT NULL REFERENCES run_rows ON DELETE CASCADE,
  node      INTEGER NOT NULL,
  operation TEXT NOT NULL,
  calls     INTEGER NOT NULL,
  bytes     INTEGER NOT NULL,
  PRIMARY KEY (run_id, node, operation)
) WITHOUT ROWID;
CREATE TABLE curve_rows (
  run_id INTEGER NOT NULL REFERENCES run_rows ON DELETE CASCADE,
  name   TEXT NOT NULL,
  node   INTEGER NOT NULL,
  step   INTEGER NOT NULL,
  value  REAL,
  PRIMARY KEY (run_id, name, node, step)
) WITHOUT ROWID;
CREATE TABLE log_rows (
  run_id INTEGER NOT NULL REFERENCES run_rows ON DELETE CASCADE,
  step   INTEGER NOT NULL,
  node   INTEGER NOT NULL,
  text   TEXT NOT NULL
);
CREATE INDEX log_rows_by_run ON log_rows (run_id);
CREATE TABLE trace_rows (
  run_id    INTEGER NOT NULL REFERENCES run_rows ON DELETE CASCADE,
  last_step INTEGER NOT NULL,
  events    BLOB NOT NULL,
  PRIMARY KEY (run_id, last_step)
);

CREATE TABLE submission_rows (
  id           INTEGER PRIMARY KEY AUTOINCREMENT,
  name         TEXT NOT NULL,
  version      INTEGER NOT NULL,
  author       TEXT,
  language     TEXT NOT NULL CHECK (language IN ('cpp', 'py', 'json')),
  source       BLOB NOT NULL,
  sha256       TEXT NOT NULL,
  submitted_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
  UNIQUE (name, version)
);

CREATE TABLE suite_rows (
  id         INTEGER PRIMARY KEY AUTOINCREMENT,
  name       TEXT NOT NULL UNIQUE,
  definition TEXT NOT NULL
);
CREATE TABLE secret_rows (id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL);
CREATE TABLE secret_seed_rows (seed INTEGER PRIMARY KEY);
CREATE TABLE contest_rows (
  id            INTEGER PRIMARY KEY AUTOINCREMENT,
  suite         TEXT NOT NULL,
  suite_version INTEGER NOT NULL,
  workload      TEXT NOT NULL,
  settings      TEXT NOT NULL,
  secret        TEXT NOT NULL,
  data_hash     TEXT NOT NULL,
  entered       INTEGER NOT NULL,
  UNIQUE (suite, suite_version, workload, settings, secret, data_hash)
);
CREATE TABLE trial_rows (
  contest_id INTEGER NOT NULL REFERENCES contest_rows,
  entry      TEXT NOT NULL,
  definition TEXT NOT NULL,
  seed       INTEGER NOT NULL,
  run_id     INTEGER REFERENCES run_rows ON DELETE CASCADE,
  refusal    TEXT,
  PRIMARY KEY (contest_id, entry, definition, seed)
) WITHOUT ROWID;
CREATE TABLE regression_rows (
  baseline            TEXT NOT NULL,
  night               INTEGER NOT NULL,
  strategy            TEXT NOT NULL,
  checked_at          TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
  verdict             TEXT NOT NULL CHECK (verdict IN ('passed', 'failed', 'accepted')),
  wire_bytes          INTEGER NOT NULL,
  val_loss            REAL NOT NULL,
  cost                REAL NOT NULL,
  baseline_wire_bytes INTEGER NOT NULL,
  baseline_val_loss   REAL NOT NULL,
  baseline_cost       REAL NOT NULL
);

CREATE VIEW trials AS
SELECT t.contest_id AS contest, c.suite, c.suite_version, c.workload, c.data_hash, t.entry, t.definition,
       t.seed, t.run_id, t.refusal
FROM trial_rows t JOIN contest_rows c ON c.id = t.contest_id;
CREATE VIEW secret_runs AS
SELECT id AS run_id FROM run_rows WHERE json_extract(config, '$.seed') IN secret_seed_rows;
CREATE VIEW regressions AS
SELECT baseline, night, strategy, checked_at, verdict, wire_bytes, val_loss, cost, baseline_wire_bytes,
       baseline_val_loss, baseline_cost
FROM regression_rows;
CREATE VIEW submissions AS
SELECT id, name, version, author, language, source, sha256, submitted_at FROM submission_rows;
CREATE VIEW runs AS
SELECT r.id, r.label, r.status, r.message,
       json_extract(r.config, '$.strategy.name') AS strategy,
       json_extract(r.config, '$.model.name') AS model,
       json_extract(r.config, '$.data.name') AS data,
       json_extract(r.config, '$.nodes') AS nodes,
       json_extract(r.config, '$.batch') AS batch,
       json_extract(r.config, '$.seed') AS seed,
       json_extract(r.config, '$.steps') AS planned_steps,
       r.steps, r.parameters, e.val_loss, e.val_accuracy, e.node0_loss, e.drift,
       (SELECT coalesce(sum(bytes), 0) FROM traffic_rows WHERE run_id = r.id) AS wire_bytes,
       e.merge_bytes, r.wall_seconds, r.step_ms, r.weights_hash, r.data_hash, r.plugin_hash,
       r.started_at, r.ended_at, r.config, r.environment
FROM run_rows r
LEFT JOIN evaluation_rows e ON e.run_id = r.id AND e.step = r.steps AND r.status = 'finished';

CREATE VIEW steps AS
SELECT run_id, step, train_loss, learning_rate, wire_bytes, wall_seconds FROM step_rows;
CREATE VIEW evaluations AS
SELECT run_id, step, val_loss, val_accuracy, node0_loss, node0_accuracy, drift, merge_bytes, wire_bytes,
       wall_seconds
FROM evaluation_rows;
CREATE VIEW traffic AS SELECT run_id, node, operation, calls, bytes FROM traffic_rows;
CREATE VIEW curves AS SELECT run_id, name, node, step, value FROM curve_rows;
CREATE VIEW logs AS SELECT run_id, step, node, text FROM log_rows;
)sql";

constexpr std::string_view kVersion2 = R"sql(
CREATE TABLE claim_rows (
  identity   TEXT PRIMARY KEY,
  owner      TEXT NOT NULL,
  renewed_at INTEGER NOT NULL
) WITHOUT ROWID;
)sql";

constexpr std::string_view kVersion3 = R"sql(
CREATE TABLE live_run_rows (
  run_id               INTEGER PRIMARY KEY REFERENCES run_rows ON DELETE CASCADE,
  sim_seconds          REAL NOT NULL,
  sim_compute_seconds  REAL NOT NULL,
  sim_waiting_seconds  REAL NOT NULL,
  sim_down_seconds     REAL NOT NULL,
  goodput              REAL NOT NULL,
  steps_by_node        TEXT NOT NULL,
  model_cpu_seconds    REAL NOT NULL,
  strategy_cpu_seconds REAL NOT NULL
);
CREATE TABLE live_evaluation_rows (
  run_id         INTEGER NOT NULL REFERENCES run_rows ON DELETE CASCADE,
  number         INTEGER NOT NULL,
  sim_seconds    REAL NOT NULL,
  step           INTEGER NOT NULL,
  val_loss       REAL,
  val_accuracy   REAL,
  node0_loss     REAL,
  node0_accuracy REAL,
  drift          REAL,
  merge_bytes    INTEGER NOT NULL,
  merge_seconds  REAL NOT NULL,
  wire_bytes     INTEGER NOT NULL,
  wall_seconds   REAL NOT NULL,
  nodes_up       INTEGER NOT NULL,
  goodput        REAL NOT NULL,
  PRIMARY KEY (run_id, number)
) WITHOUT ROWID;
CREATE TABLE span_rows (
  run_id        INTEGER NOT NULL REFERENCES run_rows ON DELETE CASCADE,
  node          INTEGER NOT NULL,
  state         TEXT NOT NULL,
  start_seconds REAL NOT NULL,
  end_seconds   REAL NOT NULL,
  PRIMARY KEY (run_id, node, start_seconds)
) WITHOUT ROWID;

CREATE VIEW live_runs AS
SELECT l.run_id, json_extract(r.environment, '$.network') AS network, l.sim_seconds, l.sim_compute_seconds,
       l.sim_waiting_seconds, l.sim_down_seconds, l.goodput, l.steps_by_node, l.model_cpu_seconds,
       l.strategy_cpu_seconds
FROM live_run_rows l JOIN run_rows r ON r.id = l.run_id;
CREATE VIEW live_evaluations AS
SELECT run_id, number, sim_seconds, step, val_loss, val_accuracy, node0_loss, node0_accuracy, drift,
       merge_bytes, merge_seconds, wire_bytes, wall_seconds, nodes_up, goodput
FROM live_evaluation_rows;
CREATE VIEW spans AS SELECT run_id, node, state, start_seconds, end_seconds FROM span_rows;
)sql";

constexpr std::array kMigrations{kVersion1, kVersion2, kVersion3};

}  // namespace

std::span<const std::string_view> migrations() { return kMigrations; }

}  // namespace locogym::results
