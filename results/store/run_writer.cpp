#include "results/store/run_writer.hpp"

#include <fmt/format.h>

#include "harness/network/trace.hpp"
#include "locogym/error.hpp"

namespace locogym::results {

RunWriter::RunWriter(Store& store, const RunDescription& description)
    : store_(store), database_(store.database()) {
  id_ = database_
            .value(
                "INSERT INTO run_rows (label, status, config, environment, owner, parameters, data_hash, "
                "plugin_hash) VALUES (?, 'running', ?, ?, ?, ?, ?, ?) RETURNING id",
                {description.label, dump(description.config), dump(description.environment), owner_,
                 description.parameters, description.data_hash, description.plugin_hash})
            .get<int64_t>();
}

RunWriter::RunWriter(Store& store, int64_t id) : store_(store), database_(store.database()), id_(id) {
  step_ = store.run(id)["steps"].get<int64_t>();
  database_.execute(
      "UPDATE run_rows SET status = 'running', message = NULL, ended_at = NULL, owner = ? WHERE id = ?",
      {owner_, id_});
}

void RunWriter::rewind_to(const StepRecord& record) {
  own_transaction([&] {
    for (const char* table : {"step_rows", "evaluation_rows", "curve_rows", "log_rows"}) {
      database_.execute(fmt::format("DELETE FROM {} WHERE run_id = ? AND step > ?", table),
                        {id_, record.step});
    }
    database_.execute("DELETE FROM trace_rows WHERE run_id = ? AND last_step > ?", {id_, record.step});
    database_.execute("DELETE FROM traffic_rows WHERE run_id = ?", {id_});
    write_totals(record);
  });
}

// Two processes that resume one run must not mix their rows.
void RunWriter::own_transaction(const std::function<void()>& work) {
  store_.rescue_if_moved();
  database_.transaction([&] {
    if (database_.value("SELECT owner FROM run_rows WHERE id = ?", {id_}) != owner_) {
      throw StoreError(fmt::format("another process has resumed run {}, so this one stops", id_));
    }
    work();
  });
}

void RunWriter::on_doom(const std::string& cause) {
  flush();
  own_transaction([&] {
    database_.execute("UPDATE run_rows SET status = 'failed', message = ? WHERE id = ?", {cause, id_});
  });
}

void RunWriter::on_step(const StepRecord& record) {
  constexpr auto kFlushInterval = std::chrono::milliseconds(500);
  step_ = record.step;
  wire_bytes_ = record.wire_bytes();
  if (record.resumed) {
    rewind_to(record);
    return;
  }
  if (record.live) live_ = {record.live->sim_seconds, record.live->goodput};
  unwritten_.push_back(record);
  if (std::chrono::steady_clock::now() - last_flush_ >= kFlushInterval) flush();
}

void RunWriter::on_evaluation(const Evaluation& evaluation, double wall_seconds) {
  flush();
  store_.rescue_if_moved();
  if (live_) {
    database_.execute(
        "INSERT INTO live_evaluation_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {id_, live_evaluations_++, live_->sim_seconds, step_, evaluation.mean.loss,
         or_null(evaluation.mean.accuracy), evaluation.node0.loss, or_null(evaluation.node0.accuracy),
         evaluation.drift, evaluation.merge_bytes, evaluation.merge_seconds, wire_bytes_, wall_seconds,
         int64_t{evaluation.nodes_up}, live_->goodput});
  }
  database_.execute("INSERT OR REPLACE INTO evaluation_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    {id_, step_, evaluation.mean.loss, or_null(evaluation.mean.accuracy),
                     evaluation.node0.loss, or_null(evaluation.node0.accuracy), evaluation.drift,
                     evaluation.merge_bytes, wire_bytes_, wall_seconds});
  for (const CurvePoint& metric : evaluation.mean.metrics) {
    database_.execute(
        "INSERT OR REPLACE INTO curve_rows VALUES (?, ?, ?, ?, ?)",
        {id_, fmt::format("{}{}", kValidationPrefix, metric.name), kMeanReplica, step_, metric.value});
  }
}

void RunWriter::flush() {
  if (unwritten_.empty()) return;
  std::vector<std::string> events(unwritten_.back().nodes.size());
  for (const StepRecord& record : unwritten_) {
    for (size_t node = 0; node < events.size(); ++node) events[node] += record.nodes[node].trace;
  }
  const std::string trace = pack_trace(events);
  own_transaction([&] {
    for (const StepRecord& record : unwritten_) write_step(record);
    write_totals(unwritten_.back());
    if (!live_) database_.execute("INSERT INTO trace_rows VALUES (?, ?, ?)", {id_, step_, Blob{trace}});
  });
  unwritten_.clear();
  last_flush_ = std::chrono::steady_clock::now();
}

void RunWriter::write_step(const StepRecord& record) {
  if (record.step > 0) {
    database_.execute("INSERT OR IGNORE INTO step_rows VALUES (?, ?, ?, ?, ?, ?)",
                      {id_, record.step, record.train_loss(), or_null(record.nodes.front().learning_rate),
                       record.wire_bytes(), record.wall_seconds});
  }
  for (int64_t node = 0; node < std::ssize(record.nodes); ++node) {
    for (const CurvePoint& point : record.nodes[node].curves) {
      database_.execute("INSERT OR REPLACE INTO curve_rows VALUES (?, ?, ?, ?, ?)",
                        {id_, point.name, node, point.step.value_or(record.step), point.value});
    }
    write_log(record.step, node, record.nodes[node].log);
  }
  if (!record.live) return;
  for (const Span& span : record.live->spans) {
    database_.execute("INSERT INTO span_rows VALUES (?, ?, ?, ?, ?)",
                      {id_, int64_t{span.node}, name_of(span.activity), span.start, span.end});
  }
}

void RunWriter::write_log(int64_t step, int64_t node, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    database_.execute("INSERT INTO log_rows VALUES (?, ?, ?, ?)", {id_, step, node, line});
  }
}

void RunWriter::write_totals(const StepRecord& latest) {
  for (int64_t node = 0; node < std::ssize(latest.nodes); ++node) {
    for (size_t operation = 0; operation < kOperationNames.size(); ++operation) {
      const Traffic& traffic = latest.nodes[node].traffic[operation];
      if (traffic.calls == 0) continue;
      database_.execute("INSERT OR REPLACE INTO traffic_rows VALUES (?, ?, ?, ?, ?)",
                        {id_, node, kOperationNames[operation], traffic.calls, traffic.bytes});
    }
  }
  database_.execute("UPDATE run_rows SET steps = ?, wall_seconds = ?, step_ms = ? WHERE id = ?",
                    {latest.step, latest.wall_seconds, or_null(latest.step_ms), id_});
  if (const auto& live = latest.live) {
    database_.execute("INSERT OR REPLACE INTO live_run_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                      {id_, live->sim_seconds, live->compute_seconds, live->waiting_seconds,
                       live->down_seconds, live->goodput, Json(live->steps_by_node).dump(),
                       live->model_cpu_seconds, live->strategy_cpu_seconds});
  }
}

void RunWriter::finish(const Outcome& outcome) {
  flush();
  own_transaction([&] {
    for (int64_t node = 0; node < std::ssize(outcome.last_log); ++node) {
      write_log(step_ + 1, node, outcome.last_log[node]);
    }
    database_.execute(
        "UPDATE run_rows SET status = ?, message = nullif(?, ''), weights_hash = ?, wall_seconds = ?, "
        "ended_at = strftime('%Y-%m-%dT%H:%M:%SZ', 'now') WHERE id = ?",
        {name_of(outcome.status), outcome.message, or_null(outcome.weights_hash), outcome.wall_seconds, id_});
  });
}

void RunWriter::update_provenance(const Json& environment, const std::string& plugin_hash) {
  own_transaction([&] {
    database_.execute("UPDATE run_rows SET environment = ?, plugin_hash = ? WHERE id = ?",
                      {dump(environment), plugin_hash, id_});
  });
}

void RunWriter::discard() { database_.execute("DELETE FROM run_rows WHERE id = ?", {id_}); }

std::optional<int64_t> close_run_of(Store& store, const std::string& identity, const std::string& cause) {
  // Another process may already have marked it as interrupted, which leaves ended_at empty.
  store.database().execute(
      "UPDATE run_rows SET status = 'failed', message = ?, ended_at = strftime('%Y-%m-%dT%H:%M:%SZ', 'now') "
      "WHERE owner = ? AND ended_at IS NULL",
      {cause, identity});
  const Json id = store.database().value("SELECT max(id) FROM run_rows WHERE owner = ?", {identity});
  return id.is_null() ? std::nullopt : std::optional(id.get<int64_t>());
}

}  // namespace locogym::results
