import pytest
from locogym_plots import load_runs
from locogym_plots.grouping import group_runs
from locogym_plots.styles import Styles


def workloads(database):
    return group_runs(load_runs(database.path))


@pytest.mark.parametrize(
    "change",
    [
        {"nodes": 8},
        {"batch": 16},
        {"steps": 50},
        {"eval_samples": 64},
        {"data_hash": "e" * 64},
        {"model": {"name": "gpt-small", "options": {}}},
        {"model": {"name": "gpt-tiny", "options": {"dropout": 0.1}}},
        {"data": {"name": "texts/input.txt", "options": {"shard": "contiguous"}}},
    ],
)
def test_another_workload_is_kept_apart_under_another_title(database, change):
    database.add_run()
    database.add_run(**change)
    first, second = workloads(database)
    assert first.title != second.title
    assert Styles([first, second])[first.series[0]] == Styles([first, second])[second.series[0]]


def test_a_title_gives_the_shape_and_size_of_the_model(database):
    database.add_run(model={"name": "gpt-tiny", "options": {"width": 16, "layers": 1, "gelu": "exact"}})
    title = "gpt-tiny (layers=1, width=16; 120,576 parameters) on input.txt, 4 nodes, batch 8, 100 steps"
    assert workloads(database)[0].title == title


def test_the_same_data_under_another_path_is_the_same_workload(database):
    database.add_run()
    database.add_run(seed=1, data={"name": "copy.txt", "options": {}})
    (workload,) = workloads(database)
    assert [series.remarks() for series in workload.series] == [["2 seeds"]]


def test_repeated_and_unfinished_runs_are_not_counted_as_seeds(database):
    for seed in (0, 1, 0):
        database.add_run(seed=seed)
    database.add_run(seed=2, status="diverged", done=30)
    (series,) = workloads(database)[0].series
    assert {run.id for run in series.seeds} == {2, 3}
    assert series.remarks() == ["2 seeds", "1 diverged"]


def test_an_edited_plugin_is_another_series(database):
    database.add_run("./mine.cpp", plugin_hash="1" * 64)
    database.add_run("./mine.cpp", plugin_hash="2" * 64, seed=1)
    (workload,) = workloads(database)
    old, new = workload.series
    assert (old.name, new.name) == ("./mine.cpp [plugin 11111111]", "./mine.cpp [plugin 22222222]")
    assert Styles([workload])[old].colour != Styles([workload])[new].colour


def test_other_differences_are_named(database):
    database.add_run()
    database.add_run(eval_every=50, seed=1)
    (workload,) = workloads(database)
    assert workload.series[1].name == "allreduce [eval_every=50]"
    assert workload.varied_settings == ("eval_every",)
