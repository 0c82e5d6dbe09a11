"""`import locogym`: the same results as the command line, as Python's objects."""

import functools
import os
import signal
import subprocess
import sys
import threading
import time

import locogym
import numpy as np
import pytest
from gym import need_sandbox, small_run
from matplotlib.figure import Figure
from samples import SMALL, Averaging, Failing, Pausing, Scaled
from suites import NETWORK, count_runs, write_suite

PRICED = f"{NETWORK},step=1s"


def test_the_projects_python_imports_it_without_pandas_or_torch(gym):
    script = "import sys, locogym, locogym_plots; assert not {'pandas', 'torch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-B", "-c", script], check=True)


def test_a_run_has_the_keys_of_the_command_and_a_curve(gym, capsys):
    run = locogym.run("allreduce", **SMALL, network=PRICED)
    assert "6/6" in capsys.readouterr().err
    assert run.json == gym.json("show", run.id, "--network", PRICED)
    assert run.weights_hash == gym.run()["weights_hash"]
    curve = run.curve()
    assert curve.step.tolist() == [0, 2, 4, 6]
    assert curve.wire_bytes.tolist() == [step * 2 * 4 * run.parameters for step in (0, 2, 4, 6)]
    assert curve.val_loss.iloc[-1] == run.val_loss
    seconds_a_step = 1 + 4 * run.parameters / 21072
    assert curve.sim_seconds.tolist() == pytest.approx([step * seconds_a_step for step in (0, 2, 4, 6)])
    assert run.curve({"bandwidth": "1000Tbit", "step": "2s"}).sim_seconds.iloc[-1] == pytest.approx(12)
    assert isinstance(run.plot(), Figure)
    with pytest.raises(locogym.UsageError, match=r"no figure 'losses'.*loss-bytes"):
        run.plot("losses")

    database = locogym.load()
    assert [each.id for each in database] == database.table().id.tolist() == [1, 2]
    assert "sim_seconds" not in database[1].curve()


def test_an_object_is_recorded_by_its_class_and_options(gym):
    run = locogym.run(Averaging(H=3), **SMALL, progress=False)
    built_in = gym.run(strategy="fedavg:H=3,optimizer=sgd,optimizer.lr=0.1")
    assert run.val_loss == pytest.approx(built_in["val_loss"], abs=1e-5)
    assert run.wire_bytes == built_in["wire_bytes"]
    assert (run.label, run.config["strategy"]["options"]) == ("Averaging:H=3", {"H": 3, "lr": 0.1})
    curves = run.table("curves").sort_values(["node", "step"])
    assert curves.value.tolist() == [*range(6), *range(10, 16)]
    assert run.environment["code"]["strategy"]["files"].keys() >= {sys.modules["samples"].__file__}


def test_an_object_keeps_what_building_it_in_the_run_would_not_give(monkeypatch):
    monkeypatch.setattr("samples.Scaled.factor", 0)
    run = locogym.run(Scaled(H=np.int64(3)), **SMALL, progress=False)
    assert run.label == "Scaled:H=3"
    assert run.curve().val_loss.tolist() == pytest.approx([run.val_loss] * 4)


def test_a_best_has_its_options_in_their_own_types():
    sweep = locogym.sweep(Scaled, vary={"strategy.digit": ["7"], "batch": [3]}, model=SMALL["model"], steps=2)
    assert (sweep.best.options, sweep.best.settings) == ({"digit": "7"}, {"batch": 3})
    with pytest.warns(UserWarning, match="not for {'batch': 3}"):
        again = locogym.compare([sweep.best], model=SMALL["model"], steps=2, batch=np.array([3]))
    assert (again.runs[0].id, again.table().batch.tolist()) == (sweep.best.run_id, [3])


def test_an_object_that_was_changed_after_it_was_built_travels_whole():
    changed = Averaging(H=3)
    changed.max_steps = 0
    run = locogym.run(changed, **SMALL, progress=False)
    assert (run.label, run.config["strategy"]["options"]) == ("Averaging", {})
    assert run.wire_bytes == 2 * 2 * 4 * run.parameters


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: locogym.run(nodez=2), "Did you mean '--nodes'"),
        (lambda: locogym.run("diloco:H=0"), "H=0 must be a whole number"),
        (lambda: locogym.run(nodes=[2, 4]), r"compare\(\) takes lists"),
        (lambda: locogym.run(3), "3 is no strategy"),
        (lambda: locogym.run(functools.partial(Averaging, H=threading.Lock())), "cannot be sent"),
        (lambda: locogym.sweep("local", vary={"nodes": 3}), "give a list"),
        (lambda: locogym.sweep("local", vary={"strategy": ["demo"]}), "both set and varied"),
        (lambda: locogym.compare("local"), "a list of strategies"),
        (lambda: locogym.compare(["local", "local"]), "two strategies are named 'local'"),
        (lambda: locogym.compare(["local"], nodes=[]), "nodes is an empty list"),
        (lambda: locogym.load("absent.db"), "absent.db"),
    ],
)
def test_bad_input_is_a_usage_error(gym, call, words):
    with pytest.raises(locogym.UsageError, match=words):
        call()
    assert not gym.database.exists()


def test_a_failure_has_the_authors_traceback_and_the_other_results():
    with pytest.raises(locogym.RunError) as caught:
        locogym.compare([Failing, "local"], **SMALL, progress=False)
    assert 'samples.py", line' in str(caught.value)
    assert 'raise KeyError("the author\'s own")' in str(caught.value)
    assert caught.value.result.table().status.tolist() == ["finished", "failed"]
    with pytest.raises(locogym.RunError, match="diverged") as caught:
        locogym.run("local:optimizer=sgd,optimizer.lr=1e30", **SMALL, progress=False)
    assert caught.value.result.val_loss is None


def test_ctrl_c_checkpoints_and_returns(gym):
    def interrupt():
        while not (gym.folder / "paused").exists():
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(2)
        (gym.folder / "paused").unlink()

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.warns(UserWarning, match="resume"):
        stopped = locogym.run(Pausing, **SMALL, progress=False)
    assert (stopped.status, stopped.steps) == ("interrupted", 3)
    resumed = stopped.resume(progress=False)
    assert resumed.weights_hash == locogym.run(Averaging, **SMALL, progress=False).weights_hash


def test_a_comparison_has_a_row_for_each_strategy_and_setting(gym):
    settings = SMALL | {"nodes": [2, 3], "seeds": 2, "network": PRICED, "target_loss": 5.5}
    study = locogym.compare({"alone": "local", "together": "allreduce"}, **settings, progress=False)
    table = study.table().set_index(["strategy", "nodes"])
    assert sorted(table.index) == [("alone", 2), ("alone", 3), ("together", 2), ("together", 3)]
    flags = small_run(**settings | {"nodes": 3})[1:]
    for entry in gym.json("compare", "local", "allreduce", *flags, "--no-report")["entries"]:
        row = table.loc[{"local": "alone", "allreduce": "together"}[entry["name"]], 3]
        assert [row.final_loss, row.final_loss_low, row.final_loss_high] == [*entry["final_loss"].values()]
        assert (row["rank"], row.seconds_to_target) == (entry["rank"], entry["seconds_to_target"]["mean"])
    assert count_runs(gym) == len(study.runs) == 8
    assert study.pairs().nodes.tolist() == [2, 3]

    first, _ = study.plot().axes[0].lines
    assert first.get_ydata().tolist() == table.loc[study.table().strategy[0]].seconds_to_target.tolist()
    assert study.plot("loss-bytes", nodes=3)._repr_png_().startswith(b"\x89PNG")
    assert study.report(nodes=2).is_file()
    with pytest.raises(locogym.UsageError, match="name one of the settings"):
        study.plot("loss-bytes")


def test_a_sweeps_best_goes_where_a_strategy_does(gym):
    vary = {"strategy.optimizer.lr": [1e-5, 1e-2], "strategy.optimizer.betas": [(0.9, 0.95)]}
    sweep = locogym.sweep("local", vary=vary, **SMALL, progress=False)
    assert sweep.best.options == {"optimizer.lr": 0.01, "optimizer.betas": [0.9, 0.95]}
    assert sweep.table()["strategy.optimizer.lr"].tolist() == [0.01, 1e-5]
    assert locogym.run(sweep.best, **SMALL, progress=False).val_loss == sweep.best.val_loss
    assert isinstance(sweep.plot(), Figure)


def test_a_class_is_evaluated_in_the_sandbox_with_its_options(gym):
    need_sandbox()

    class Descent:  # the sandbox has no module of the tests', so it travels by value
        def __init__(self, lr: float = 0.0):
            self.lr = lr

        def _init_node(self, model, rank, num_nodes):
            self.model = model

        def zero_grad(self):
            self.model.zero_grad()

        def step(self):
            locogym.node().flat_parameters().sub_(locogym.node().flat_gradients(), alpha=self.lr)

    _, suite = write_suite(gym, {"twin": "local:optimizer=sgd,optimizer.lr=0.25"}, [{"nodes": 1}])
    board = locogym.evaluate(Descent(lr=0.25), "twin", suite=suite, progress=False)
    table = board.table().set_index("entry")
    assert table.final_loss["Descent"] == pytest.approx(table.final_loss["twin"], abs=1e-5)
    assert locogym.leaderboard().json == gym.json("leaderboard")
    assert locogym.leaderboard(target_loss=1).table().status.tolist() == ["missed", "missed"]
    assert isinstance(board.plot(), Figure)
