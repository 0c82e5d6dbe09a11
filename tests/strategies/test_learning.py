"""Every strategy on real text: it learns, and each of its options matters."""

import pytest
from gym import EVERY_STRATEGY, LIVE, SMALL_MODEL, WITH_SERVERS

NAMES = [spec.partition(":")[0] for spec in EVERY_STRATEGY]


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_defaults_lower_the_validation_loss(gym, name, nodes):
    steps = 150 if name in ("diloco-topk", "sparseloco") else 60  # a round moves about 1% of their weights
    gym.run(
        strategy=name, model="gpt-tiny", nodes=nodes, steps=steps, batch=4, eval_every=steps, eval_samples=32
    )
    (start,), (end,) = gym.query("SELECT val_loss FROM evaluations ORDER BY step")
    assert end < start - 0.5


@pytest.mark.parametrize("name", [spec.partition(":")[0] for spec in WITH_SERVERS])
def test_so_do_those_of_the_methods_with_servers(gym, name):
    settings = {"model": "gpt-tiny", "nodes": 4, "steps": 130, "eval_every": 130, "eval_samples": 32}
    gym.run(strategy=name, **settings, **LIVE)
    (start,), (end,) = gym.query("SELECT val_loss FROM evaluations ORDER BY step")
    assert end < start - 0.5


# Optimizers' own settings are covered against torch.optim in test_local_steps.py.
CHANGES = {
    "schedule.name": "cosine",
    "max_norm": 0.01,
    "clip": 0.001,
    "betas": "[0.5,0.6]",
    "eps": 0.01,
    "H": 8,
    "chunk": 4,
    "codec": "none",
    "delay": 1,
    "divisor": "nodes",
    "fragments": 1,
    "group_size": 3,
    "island_size": 3,
    "query_init": "eye",
    "rule": "locogym-1.0",
    "score": "outer",
    "selector": "sequential",
    "ties": "coin",
    "wire": "bf16",
    "Ku": 2,
    "Kv": 2,
    "start_step": 3,
}


def another_value(option, current):
    name = option["name"]
    if name in CHANGES:
        return "2bit" if (name, current) == ("codec", "none") else CHANGES[name]
    if option["type"] == "flag":
        return not current
    return 2 * current if option["type"] == "integer" else 0.5 * current or 0.25


@pytest.mark.parametrize("spec", [spec for spec in EVERY_STRATEGY if not spec.startswith("stack")])
def test_each_option_changes_the_result(gym, spec):
    name, _, typed = spec.partition(":")
    settings = dict(item.split("=") for item in typed.split(",") if item)

    def outcome(settings):
        strategy = f"{name}:" + ",".join(f"{key}={value}" for key, value in settings.items())
        # Seed 0 happens to deal NoLoCo the same pairs in all three rounds, and gamma then acts on nothing.
        run = gym.run(
            strategy=strategy.rstrip(":"), model=f"{SMALL_MODEL},documents=4", nodes=4, steps=16, seed=1
        )
        curves = gym.query("SELECT value FROM curves WHERE run_id = ?", run["id"])
        return run, (run["weights_hash"], run["val_loss"], curves)

    run, usual = outcome(settings)
    for option in gym.json("list", spec if typed else name)[0]["options"]:
        key = option["name"]
        if "optimizer." in key and not key.endswith(".lr"):
            continue
        if key in ("weights", "participation"):  # need unequal shards or no islands; tested apart
            continue
        base = settings | ({"delay": 1} if key == "eager" else {})  # which it needs
        current = run["config"]["strategy"]["options"]
        if key == "wire" and current.get("codec", "none") != "none":
            base = settings | {"codec": "none"}
        for part in key.split("."):
            current = current[part]
        changed = outcome(base | {key: another_value(option, current)})[1]
        assert changed != (usual if base == settings else outcome(base)[1]), key


def test_powersgd_logs_its_error_even_alone(gym):
    def errors(rank):
        run = gym.run(strategy=f"powersgd:rank={rank},error_feedback=false", nodes=1)
        return [
            row[0] for row in gym.query("SELECT value FROM curves WHERE run_id = ? ORDER BY step", run["id"])
        ]

    coarse, fine = errors(1), errors(4)
    assert len(coarse) == 6 and all(0 < b < a < 1 for a, b in zip(coarse, fine, strict=True))
