import json

import pytest
from data_files import assert_refused, idx_files, pictures, write
from gym import small_run


@pytest.fixture(autouse=True)
def images(gym):
    write(gym.folder / "images", idx_files(pictures(400), pictures(300, seed=1)))


def classify(gym, **settings):
    return gym.run(**{"model": "mlp:width=8", "data": "images"} | settings)


@pytest.mark.parametrize("nodes", [1, 3])
def test_the_global_batch_is_shared_by_the_nodes(gym, nodes):
    run = classify(gym, nodes=nodes, batch=None, global_batch=12)
    assert run["config"]["batch"] == run["config"]["micro_batch"] == 12 // nodes
    assert run["weights_hash"] == classify(gym, nodes=nodes, batch=12 // nodes)["weights_hash"]


@pytest.mark.parametrize(("epochs", "steps"), [(2, 200), (0.14, 14), (0.141, 15), (1e-9, 1)])
def test_epochs_are_passes_by_all_nodes_rounded_up(gym, epochs, steps):
    run = classify(gym, steps=None, epochs=epochs, eval_every=None)
    assert run["steps"] == run["config"]["steps"] == steps
    assert run["config"]["eval_every"] == -(-steps // 10)


def test_a_stored_configuration_repeats_its_run(gym):
    run = classify(
        gym,
        steps=None,
        epochs=0.2,
        batch=None,
        global_batch=8,
        eval_samples=None,
        sharding="dirichlet:alpha=0.3",
    )
    assert run["config"]["eval_samples"] == 300
    assert run["config"]["sharding"] == {"name": "dirichlet", "options": {"alpha": 0.3}}
    write(gym.folder, {"stored.json": json.dumps(run["config"])})
    again = gym.json("run", "--config", "stored.json")
    assert [again[key] for key in ["weights_hash", "val_loss", "config"]] == [
        run[key] for key in ["weights_hash", "val_loss", "config"]
    ]


def test_skewed_shards_leave_a_lone_node_ignorant_of_some_classes(gym):
    def node0_accuracy(sharding):
        run = classify(
            gym, strategy="local:optimizer.lr=0.01", steps=60, batch=8, eval_samples=None, sharding=sharding
        )
        return gym.query("SELECT node0_accuracy FROM evaluations WHERE run_id = ?", run["id"])[0][0]

    assert node0_accuracy("iid") > 0.95
    assert node0_accuracy("contiguous") > 0.95
    assert node0_accuracy("dirichlet:alpha=0.001") <= 0.8


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"epochs": 1}, "keep one"),
        ({"global_batch": 4}, "keep one"),
        ({"batch": None, "global_batch": 7}, "such as 8"),
        ({"steps": None, "epochs": 1e30}, "limit"),
        ({"sharding": "dirichlet"}, "contiguous"),
        ({"sharding": "dirichlett"}, "Did you mean 'dirichlet'"),
        ({"sharding": "iid:alpha=1"}, "no option 'alpha'"),
        ({"sharding": "dirichlet:alpha=1e-6", "nodes": 5, "model": "mlp", "data": "images"}, "Raise alpha"),
    ],
)
def test_contradictions_are_refused(gym, settings, phrase):
    assert_refused(gym, small_run(**settings), phrase)
