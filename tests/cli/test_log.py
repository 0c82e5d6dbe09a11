"""--log, read back with each tool's own library. W&B is offline, and reports no errors."""

import json
import time

import pytest
from gym import probe, small_run
from suites import study
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SETTINGS = {"strategy": "powersgd", "eval_every": 2}


@pytest.fixture
def gym(gym):
    gym.environment |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    gym.environment |= {f"WANDB_{kind}DIR": str(gym.folder) for kind in ("", "CACHE_", "CONFIG_", "DATA_")}
    return gym


def scalars_in(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }


def assert_as_recorded(gym, streamed, run=1):
    queries = {
        "train_loss": "SELECT step, train_loss FROM steps WHERE run_id = ? AND step > 0",
        "val_loss": "SELECT step, val_loss FROM evaluations WHERE run_id = ?",
        "curves/compression_error": "SELECT step, sum(value) / 2 FROM curves WHERE run_id = ? GROUP BY step",
    }
    for name, query in queries.items():
        assert streamed[name] == [(step, pytest.approx(value)) for step, value in gym.query(query, run)]
    assert [step for step, _ in streamed["val_loss"]] == [0, 2, 4, 6]


def test_tensorboard_gets_a_folder_for_each_run(gym):
    gym.run(log="tensorboard:my logs", label="../a name", **SETTINGS)
    (folder,) = (gym.folder / "my logs").iterdir()
    assert folder.name.startswith(".._a_name-run-1-")
    assert_as_recorded(gym, scalars_in(folder))
    result = gym(*study("compare", "powersgd", "local", eval_every=2, log="tensorboard:my logs"))
    assert "--log does not stream those" in result.stderr
    assert len(list((gym.folder / "my logs").iterdir())) == 2


def test_it_streams_while_the_run_goes_on(gym):
    with gym.start(*small_run(steps=10**7, log="tensorboard:logs")) as process:
        try:
            deadline = time.monotonic() + 120
            while not any("train_loss" in scalars_in(folder) for folder in gym.folder.glob("logs/*")):
                assert time.monotonic() < deadline and process.poll() is None
                time.sleep(0.2)
        finally:
            process.kill()


def test_a_resumed_run_has_each_step_once(gym):
    gym.run(strategy=probe("gossips", interrupt=2), log="tensorboard:logs", status=1)
    gym("resume", 1)
    (folder,) = (gym.folder / "logs").iterdir()
    assert [step for step, _ in scalars_in(folder)["train_loss"]] == [1, 2, 3, 4, 5, 6]


def test_wandb_gets_the_curves_and_the_settings(gym):
    from wandb.proto.wandb_internal_pb2 import Record

    gym.run(log="wandb:my-project", **SETTINGS)
    (file,) = gym.folder.glob("wandb/offline-run-*/*.wandb")
    # After a header of 7 bytes, each record has one too: a checksum, its length, and its kind.
    data, records = file.read_bytes()[7:], []
    assert len(data) < 32000  # or records would be cut into blocks
    while data:
        length = int.from_bytes(data[4:6], "little")
        records.append(Record.FromString(data[7 : 7 + length]))
        data = data[7 + length :]
    streamed = {}
    for record in records:
        values = {
            "/".join(item.nested_key) or item.key: json.loads(item.value_json) for item in record.history.item
        }
        for name, value in values.items():
            streamed.setdefault(name, []).append((values["_step"], value))
    assert_as_recorded(gym, streamed)
    assert {(r.run.project, r.run.display_name) for r in records} >= {("my-project", "powersgd")}
    assert any(item.key == "nodes" for record in records for item in record.config.update)


def test_a_destination_that_cannot_be_is_refused_before_training(gym):
    assert "must be tensorboard:FOLDER or wandb:PROJECT" in gym.refusal(*small_run(log="mlflow:x"))
    (gym.folder / "file").touch()
    assert "file" in gym.refusal(*small_run(log="tensorboard:file"))
    (gym.folder / "wandb.py").write_text("raise ModuleNotFoundError(name='wandb')")
    gym.environment["PYTHONPATH"] = str(gym.folder)
    assert "-m pip install wandb" in gym.refusal(*small_run(log="wandb:x"))
    assert gym.query("SELECT id FROM runs") == []


def test_a_tool_that_fails_later_costs_the_run_nothing(gym):
    (gym.folder / "wandb.py").write_text("def init(project): return None")
    gym.environment["PYTHONPATH"] = str(gym.folder)
    assert "--log lacks some of it" in gym(*small_run(log="wandb:x"), status=1).stderr
    assert gym.query("SELECT status FROM runs") == [("finished",)]
