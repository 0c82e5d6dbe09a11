"""Made-up live runs."""

import json
from collections import Counter

# Two nodes for 10 s. Node 1 fails at 3 s, is back at 6 s, and fails again at 9 s. Spans are cut at 5 s.
SPANS = [
    (0, "computing", 0, 4),
    (0, "waiting", 4, 5),
    (0, "waiting", 5, 6),
    (0, "computing", 6, 10),
    (1, "computing", 0, 3),
    (1, "down", 3, 5),
    (1, "down", 5, 6),
    (1, "returning", 6, 7),
    (1, "computing", 7, 9),
    (1, "down", 9, 10),
]
# Simulated seconds, the furthest node's step, and the loss.
EVALUATIONS = [(0, 0, 5), (2.5, 2, 4), (5, 4, 3.5), (7.5, 4, 3), (10, 8, 2)]


def add_live_run(database, label="diloco", spans=SPANS, evaluations=EVALUATIONS, network="wan", **settings):
    """A step takes a second. `settings` are as for `add_run`, and None leaves one out. Returns the id."""
    nodes, end = spans[-1][0] + 1, spans[-1][3]
    live = {
        "clock": "live",
        "topology": {"name": network},
        "duration": end,
        "steps": int(end),
        "eval_every": 2,
    }
    settings = {key: value for key, value in (live | settings).items() if value is not None}
    run = database.add_run(label, nodes=nodes, done=evaluations[-1][1], **settings)
    database.execute(
        "UPDATE run_rows SET environment = ? WHERE id = ?", json.dumps({"network": network}), run
    )
    seconds, steps = Counter(), [0] * nodes
    for node, state, start, stop in spans:
        seconds[state] += (stop - start) / nodes
        steps[node] += int(stop - start) * (state == "computing")
    parts = seconds["computing"], seconds["waiting"], seconds["down"] + seconds["returning"]
    with database.connection:
        database.insert("live_run_rows", [(run, end, *parts, parts[0] / end, json.dumps(steps), 1, 1)])
        rows = [
            (run, number, at, step, loss, None, loss, None, 0.1, 64, 0.5, 1000 * step, at / 10, nodes, 1)
            for number, (at, step, loss) in enumerate(evaluations)
        ]
        database.insert("live_evaluation_rows", rows)
        database.insert("span_rows", [(run, *span) for span in spans])
    return run


def live_timing(run, evaluations=EVALUATIONS, seconds_to_target=None):
    return {
        "run": run,
        "steps": [step for _, step, _ in evaluations],
        "seconds": [at for at, _, _ in evaluations],
        "compute_seconds": 6.5,
        "waiting_seconds": 1,
        "scored": "mean",
        "merge_seconds": 0.5,
        "seconds_to_target": seconds_to_target,
        "live": True,
        "down_seconds": 2.5,
    }
