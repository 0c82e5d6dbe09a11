"""Text in domains: who trains on what, and the loss of each, against a model whose loss is known by hand."""

import json
import math

import numpy as np
import pytest
from data_files import assert_refused, shard, show, write
from gym import CORPUS, SMALL_MODEL, mpirun, small_run

# Its loss is the mean of its targets, and it tells which it has met.
FIXED = """
import torch

class Fixed(torch.nn.Module):
    def __init__(self, context: int = 4):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def forward(self, batch):
        targets = batch[1].float()
        return {"loss": targets.mean() + 0 * self.unused.sum(), "low": targets.min(), "high": targets.max()}

MODEL = Fixed
"""


def test_each_node_has_its_domains_and_each_domain_is_scored_on_its_tail(gym):
    """A domain's first nine tenths are one letter, and its last tenth another."""
    sizes = {"a.txt": 1000, "more/b $x$.txt": 410, "z.txt": 4000}
    files = {
        name: chr(65 + i) * (size * 9 // 10) + chr(97 + i) * (size // 10)
        for i, (name, size) in enumerate(sizes.items())
    }
    write(gym.folder / "texts", files)
    write(gym.folder, {"fixed.py": FIXED})
    run = gym.run(model="fixed.py", data="texts", sharding="by-file", steps=30, batch=8, eval_samples=6)
    assert run["val_loss_by_domain"] == dict(zip(sizes, [97, 98, 99], strict=True))
    assert run["val_loss"] == pytest.approx(np.average([97, 98, 99], weights=[24, 10, 99]), abs=1e-9)
    assert run["metrics"].keys() == {"val_low", "val_high"}
    met = "SELECT DISTINCT node, value FROM curves WHERE name IN ('train_low', 'train_high') ORDER BY 1, 2"
    assert gym.query(met) == [(0, 65), (0, 67), (1, 66)]


def test_a_field_groups_records_and_held_out_files_keep_their_own_domains(gym):
    def records(*pairs):
        return "".join(json.dumps({"text": text * 39, "source": source}) + "\n" for source, text in pairs)

    files = {
        "train.jsonl": records(("y", "B"), ("x", "A"), ("y", "B")),
        "val.jsonl": records((7, "c"), ("x", "a")),
    }
    write(gym.folder / "set", files)
    write(gym.folder, {"fixed.py": FIXED})
    run = gym.run(model="fixed.py", data="set", sharding="by-field:name=source", nodes=3, eval_samples=99)
    assert run["val_loss_by_domain"] == {"7": 99, "x": 97}
    met = "SELECT node, max(value) FROM curves WHERE name = 'train_high' GROUP BY node"
    assert gym.query(met) == [(0, 65), (1, 66), (2, 65)]
    assert show(gym, "set:domain_field=source")["domains"] == [
        {"name": "x", "size": 40},
        {"name": "y", "size": 80},
    ]


def test_a_domains_loss_is_that_of_a_run_on_it_alone_under_any_sharding(gym):
    text = CORPUS.read_bytes()
    parts = {"a": text[:3000], "b": text[-2000:]}
    write(gym.folder, {f"texts/{name}": part for name, part in parts.items()})
    write(gym.folder, {f"tokens/{name}": shard(list(part)) for name, part in parts.items()})
    gym.run(save="m.safetensors", strategy="allreduce:optimizer.lr=0.03")
    still = {"init": "m.safetensors", "strategy": "local:optimizer.lr=0", "eval_samples": 999}
    alone = {name: gym.run(data=f"texts/{name}", **still)["val_loss"] for name in parts}
    runs = [
        gym.run(data="texts", sharding="by-file", **still),
        gym.run(data="texts", sharding="dirichlet", **still),
        gym.run(data="texts:domains=files", **still),
        gym.json(*small_run(data="texts", sharding="by-file", **still), launcher=mpirun(2)),
        gym.run(data="tokens:vocabulary=256", sharding="by-file", **still),
    ]
    for run in runs:
        assert run["val_loss_by_domain"] == pytest.approx(alone, abs=1e-6)
    assert len({run["data_hash"] for run in runs[:4]}) == 1
    plain = gym.run(data="texts", **still)
    assert plain["data_hash"] != runs[0]["data_hash"] and "val_loss_by_domain" not in plain


def test_a_recorded_run_repeats_and_its_report_shows_the_domains(gym):
    write(
        gym.folder, {f"texts/{name}": CORPUS.read_bytes()[i::2][:3000] for i, name in enumerate(["<b>", "c"])}
    )
    run = gym.run(data="texts", sharding="dirichlet:alpha=2")
    (gym.folder / "again.json").write_text(json.dumps(run["config"]))
    assert gym.json("run", "--config", "again.json")["weights_hash"] == run["weights_hash"]
    gym("report")
    assert (gym.folder / "locogym-report/loss-by-domain.png").exists()
    page = (gym.folder / "locogym-report/index.html").read_text()
    assert "&lt;b&gt;" in page and f"{run['val_loss_by_domain']['c']:.3f}"[:4] in page


def test_the_installed_domains_are_eight_of_one_size(gym):
    assert [each["size"] for each in show(gym, "cmake-domains")["domains"]] == [math.floor(0.9 * 196608)] * 8


@pytest.mark.parametrize(
    ("settings", "phrases"),
    [
        ({"sharding": "by-file"}, ["has none", "--data cmake-domains"]),
        ({"sharding": "by-field"}, ["'source'", "'corpus' has none"]),
        ({"sharding": "by-label"}, ["try by-file"]),
        ({"sharding": "by-file", "data": "texts/a"}, ["only 'a'"]),
        ({"sharding": "dirichlet", "data": "texts/a"}, ["dirichlet:field=NAME"]),
        ({"sharding": "by-file", "data": "texts"}, ["'b' is too short", "240 bytes", "needs 241"]),
        ({"sharding": "by-file", "data": "texts", "model": f"{SMALL_MODEL},documents=2"}, ["leave one out"]),
        ({"sharding": "by-field", "data": "texts"}, ["'texts/a' is plain text", "by-file"]),
        ({"sharding": "by-field:name=sorce", "data": "r.jsonl"}, ["line 1", "Did you mean 'source'"]),
        ({"sharding": "by-field", "data": "r.jsonl"}, ["line 2", "'source' is null"]),
        ({"sharding": "by-field", "data": "r.jsonl:domain_field=x"}, ["domain_field=source", "has x"]),
        ({"sharding": "by-file", "data": "r.jsonl:domain_field=x"}, ["keep one"]),
    ],
)
def test_what_cannot_be_dealt_is_refused(gym, settings, phrases):
    lines = '{"text": "a", "source": "x"}\n{"text": "a", "source": null}\n'
    write(gym.folder, {"texts/a": "a" * 999, "texts/b": "b" * 240, "r.jsonl": lines})
    assert_refused(gym, small_run(**settings), *phrases)
