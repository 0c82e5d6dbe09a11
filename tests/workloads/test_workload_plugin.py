import re

from gym import ROOT


def test_the_manuals_example_builds_and_learns(gym):
    [source] = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/workloads.md").read_text(), re.DOTALL)
    (gym.folder / "xor.cpp").write_text(source)
    settings = {"data": "xor.cpp:points=500", "steps": 100, "batch": 16, "eval_samples": None}
    strategy = "allreduce:optimizer.lr=0.03"
    own = gym.run(model="xor.cpp:width=8", strategy=strategy, **settings)
    assert own["parameters"] == 8 * 2 + 2 * 8
    assert own["val_accuracy"] > 0.9
    assert (
        gym.run(model="mlp", strategy=strategy, sharding="dirichlet:alpha=10", **settings)["val_accuracy"]
        > 0.9
    )
    # No line parts the two classes.
    assert gym.run(model="mlp:layers=0", strategy=strategy, **settings)["val_accuracy"] < 0.8
