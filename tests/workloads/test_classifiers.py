import pytest
from data_files import assert_refused, cifar, idx_files, pictures, write
from gym import small_run

SMALL = ["mlp:width=16,dropout=0.1", "cnn:width=4,shift=1,flip=true", "resnet18:width=4"]


@pytest.fixture(autouse=True)
def images(gym):
    write(gym.folder / "images", idx_files(pictures(200), pictures(41, seed=1)))


@pytest.mark.parametrize("model", ["mlp:width=16", "cnn:width=4", "resnet18:width=4"])
def test_it_learns(gym, model):
    strategy = "allreduce:optimizer.lr=0.01,schedule=cosine"
    run = gym.run(model=model, data="images", strategy=strategy, steps=60, batch=8, eval_samples=None)
    assert run["val_accuracy"] > 0.95
    assert run["val_loss"] < 0.3


@pytest.mark.parametrize("model", SMALL)
def test_neither_cores_nor_evaluation_change_a_bit(gym, model):
    settings = {
        "model": model,
        "data": "images",
        "strategy": "fedavg:H=4",
        "nodes": 3,
        "batch": 5,
        "micro_batch": 3,
    }
    quiet, busy = gym.run(**settings, cores=1), gym.run(**settings, cores=2, eval_every=1)
    assert (quiet["weights_hash"], quiet["val_loss"]) == (busy["weights_hash"], busy["val_loss"])


@pytest.mark.parametrize("option", ["shift=2", "flip=true", "dropout=0.5"])
def test_randomness_acts_in_training_only(gym, option):
    def run(options, rate):
        return gym.run(model="mlp" + options, data="images", strategy=f"local:optimizer.lr={rate}")

    assert run(":" + option, 0)["val_loss"] == run("", 0)["val_loss"]
    assert run(":" + option, 0.01)["weights_hash"] != run("", 0.01)["weights_hash"]


def test_the_default_sizes_are_the_published_ones(gym):
    write(gym.folder, {"data_batch_1.bin": cifar(*pictures(10, (3, 32, 32), classes=10))})
    write(gym.folder / "digits", idx_files(*[pictures(10, (28, 28), classes=10)] * 2))
    resnet = gym.run(model="resnet18", data="data_batch_1.bin", nodes=1, steps=1)
    assert resnet["parameters"] == 11_173_962
    assert (
        resnet["environment"]["step_flops"] == 2 * 6 * 555_422_720
    )  # samples, operations a weight's use, uses
    assert gym.run(model="mlp", data="digits", steps=1)["parameters"] == 199_210


def test_images_too_small_for_the_model_are_refused(gym):
    write(gym.folder / "tiny", idx_files(*[pictures(10, (8, 8))] * 2))
    assert_refused(gym, small_run(model="resnet18", data="tiny"), "9 or more", "[1, 8, 8]")
