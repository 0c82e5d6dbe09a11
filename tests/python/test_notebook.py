"""The example notebook, in a real kernel."""

import sys

import nbformat
from gym import BUILD, ROOT
from nbclient import NotebookClient

# Cells that follow the example's own.
CHECKS = """
table = study.table().set_index("strategy")
assert (table.seeds == 3).all() and (table.status == "reached").all()
assert (table.seconds_to_target_low < table.seconds_to_target_high).all()
assert mine.best.seconds_to_target == mine.trials().seconds_to_target.min()
own = [each for each in study.runs if each.label == "four bits"]
assert [each.config["strategy"]["options"] for each in own] == [mine.best.options] * 3
# Half a byte a value and a scale for each 256, from 4 nodes to 3 others, in 12 rounds.
assert run.wire_bytes == 12 * 4 * 3 * (run.parameters // 2 + 4 * -(-run.parameters // 256))
"""
FAILING = """\
class Broken(FourBitRounds):
    def step(self):
        self.optim.stop()

locogym.run(Broken, **setting)
"""


def test_it_goes_from_a_new_strategy_to_a_tuned_comparison_with_a_figure(gym, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(gym.folder))
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:/usr/bin:/bin")
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "share/locogym/python"))
    notebook = nbformat.read(ROOT / "examples/tune-a-strategy.ipynb", as_version=4)
    failing = nbformat.v4.new_code_cell(FAILING, metadata={"tags": ["raises-exception"]})
    notebook.cells += [nbformat.v4.new_code_cell(CHECKS), failing]
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": gym.folder}}).execute()

    *_, table, figure, _, failed = notebook.cells
    assert "<table" in table.outputs[-1].data["text/html"]
    assert "6/6" in "".join(output.get("text", "") for output in table.outputs)
    assert len(figure.outputs[-1].data["image/png"]) > 20_000
    assert failed.outputs[-1].ename == "RunError"
    assert "line 3, in step\n    self.optim.stop()" in failed.outputs[-1].evalue
