"""A user's code is known by what the compiler or the interpreter really read."""

import hashlib
import os
import py_compile
import shutil

import pytest
from gym import ROOT, Gym, mpirun, small_run
from suites import count_runs, study, write_suite

STRATEGY = """
import torch; import helper
import importlib, json, pathlib

HERE = pathlib.Path(__file__).parent
if False:
    import unused


class Mine:
    def _init_node(self, model, rank, num_nodes):
        self.model = model
        self.rate = helper.RATE * json.loads((HERE / "factor.json").read_text())
        (HERE / "log.txt").write_text(str(id(self)))
        (HERE / "log.txt").read_text()

    def zero_grad(self):
        self.model.zero_grad()

    def step(self):
        for weight in self.model.parameters():
            weight.data -= self.rate * importlib.import_module("la" + "te").SIGN * weight.grad


STRATEGY = Mine()
"""
FAILS_AT_ITS_SECOND_STEP = """
class Stopping(Mine):
    began = False

    def step(self):
        assert not (self.began and (HERE / "stop").exists())
        self.began = True
        super().step()


STRATEGY = Stopping()
"""
FILES = {
    "mine.py": STRATEGY,
    "helper.py": "RATE = 0.1",
    "late.py": "SIGN = 1",
    "factor.json": "1",
    "unused.py": "",
}

# It includes no LibTorch header, and so compiles at once.
NATIVE = """
#include <locogym/plugin.hpp>
#define HEADER "a folder/outer $1#.hpp"
#include HEADER
#if 0
#include "unused.hpp"
#endif
class locogym::Strategy {};
LOCOGYM_STRATEGY("quick", +[](locogym::Options&) -> std::unique_ptr<locogym::Strategy> {
  throw locogym::UsageError(WORD);
})
"""

TASK = """
import torch; from sizes import SCALE


class Model(torch.nn.Linear):
    def forward(self, batch):
        return SCALE * super().forward(batch).square().mean()


MODEL = Model(2, 1)
TRAIN_DATASET = VAL_DATASET = list(torch.arange(32.0).view(16, 2))
"""


# Plain SGD, at a rate that the lines before it work out.
DESCENT = """
class Descent:
    def _init_node(self, model, rank, num_nodes):
        self.model = model

    def zero_grad(self):
        self.model.zero_grad()

    def step(self):
        for weight in self.model.parameters():
            weight.data -= RATE * weight.grad


STRATEGY = Descent()
"""
PRELUDE = "import os, pathlib\nHERE = pathlib.Path(__file__).parent\nRATE = 0.1\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_python_counts_what_it_read_however_it_got_there(gym):
    def answer():
        return gym.json(*study("compare", "mine.py", nodes=1, steps=2))[0]

    write(gym.folder, FILES)
    py_compile.compile(gym.folder / "helper.py")  # then only the bytecode is opened
    runs = [answer()]
    assert runs[0]["environment"]["code"]["strategy"]["files"] == {
        name: hashlib.sha256(FILES[name].encode()).hexdigest()
        for name in ("helper.py", "late.py", "factor.json")
    }
    write(gym.folder, {"unused.py": "EDITED = True"})
    assert answer() == runs[0]
    for edit in ({"helper.py": "RATE = 0.25"}, {"late.py": "SIGN = -1"}, {"factor.json": "2"}):
        write(gym.folder, edit)
        runs.append(answer())
    assert all(len({run[key] for run in runs}) == 4 for key in ("id", "plugin_hash", "val_loss"))


def rate_used(gym, file="mine.py", *more):
    """By the run that answers, told by comparing it with a built-in's at rates of 0.1 and 0.5."""
    built_ins = {rate: f"local:optimizer=sgd,optimizer.lr={rate}" for rate in (0.1, 0.5)}
    mine, *others = gym.json(*study("compare", file, *built_ins.values(), *more, nodes=1, steps=1))
    (rate,) = (
        r for r, run in zip(built_ins, others, strict=True) if abs(run["val_loss"] - mine["val_loss"]) < 1e-5
    )
    return rate


@pytest.mark.parametrize(
    ("lines", "file"),
    [
        ("try: from extra import RATE\nexcept ImportError: pass", "extra.py"),
        ("try: exec(open('extra.txt').read())\nexcept OSError: pass", "extra.txt"),
        ("if (HERE / 'flag').exists() or os.path.isfile('other'): RATE = 0.5", "flag"),
    ],
    ids=["import", "open", "exists"],
)
def test_a_file_that_was_looked_for_counts_when_it_appears(gym, lines, file):
    write(gym.folder, {"mine.py": PRELUDE + lines + DESCENT})
    assert rate_used(gym) == rate_used(gym) == 0.1 and count_runs(gym) == 3
    write(gym.folder, {file: "RATE = 0.5"})
    assert rate_used(gym) == 0.5


@pytest.mark.parametrize("path", ["HERE.parent / 'rate.txt'", "'rate.txt'"])
def test_a_path_that_now_leads_to_another_file_asks_for_another_run(gym, path):
    source = f"{PRELUDE}RATE = float(open({path}, 'r+').read()){DESCENT}"
    for folder, rate in (("first", "0.1"), ("second", "0.5")):
        write(gym.folder / folder, {"code/mine.py": source, "rate.txt": rate})
    assert rate_used(Gym(gym.folder / "first"), "code/mine.py", "--db", gym.database) == 0.1
    file = "code/mine.py" if "HERE" in path else "../first/code/mine.py"
    assert rate_used(Gym(gym.folder / "second"), file, "--db", gym.database) == 0.5


def test_a_copy_of_a_whole_project_finds_its_runs(gym):
    first, second = Gym(gym.folder / "first"), Gym(gym.folder / "second")
    write(first.folder, FILES)
    arguments = study("compare", "mine.py", nodes=1, steps=1)
    (run,) = first.json(*arguments)
    shutil.copytree(first.folder, second.folder, dirs_exist_ok=True)
    assert second.json(*arguments)[0]["id"] == run["id"]


def test_a_large_file_is_known_without_being_read(gym):
    write(gym.folder, {"mine.py": f"{PRELUDE}RATE = float(open('large').read(3)){DESCENT}", "large": "0.1"})
    os.truncate(gym.folder / "large", 1 << 40)  # which has no blocks, and would take an hour to hash
    assert rate_used(gym) == rate_used(gym) == 0.1 and count_runs(gym) == 3
    with (gym.folder / "large").open("r+") as file:
        file.write("0.5")
    assert rate_used(gym) == 0.5


def test_a_resume_refuses_an_edited_module_that_was_imported_late(gym):
    write(gym.folder, FILES | {"mine.py": STRATEGY + FAILS_AT_ITS_SECOND_STEP, "stop": ""})
    gym.run(strategy="mine.py", nodes=1, checkpoint_every=1, status=1)
    (gym.folder / "stop").unlink()
    write(gym.folder, {"late.py": "SIGN = -1"})
    assert "'late.py'" in gym.refusal("resume", 1)
    write(gym.folder, {"late.py": FILES["late.py"]})
    assert gym.json("resume", 1)["plugin_hash"] == gym.run(strategy="mine.py", nodes=1)["plugin_hash"]


def test_ranks_that_read_different_modules_fail_the_run(gym):
    for rank in "01":
        write(gym.folder / rank, FILES | {"late.py": f"SIGN = {rank}"})
    in_own_folder = [*mpirun(2), "sh", "-c", 'cd "$OMPI_COMM_WORLD_RANK" && exec "$@"', "sh"]
    assert (
        "different versions of 'late.py'"
        in gym(*small_run(strategy="mine.py"), launcher=in_own_folder, status=1).stderr
    )


def test_a_models_modules_and_files_count_too(gym):
    def loss():
        (run,) = gym.json(*study("compare", "local", model="task.py", nodes=1, steps=1))
        return run["id"], run["val_loss"]

    write(gym.folder, {"task.py": TASK, "sizes.py": "SCALE = 1"})
    first = loss()
    assert loss() == first
    write(gym.folder, {"sizes.py": "SCALE = int(open('scale.txt').read())", "scale.txt": "10"})
    assert 5 * first[1] < loss()[1] < 20 * first[1]
    write(gym.folder, {"scale.txt": "100"})
    assert loss()[1] > 50 * first[1]


def test_a_suite_takes_a_pytorch_file_without_data(gym):
    write(gym.folder, {"task.py": TASK, "sizes.py": "SCALE = 1"})
    suite = write_suite(gym, {"local": "local"}, [{"model": "task.py", "data": None, "nodes": 1}])
    assert gym.json("evaluate", *suite)["entries"][0]["rank"] == 1


def test_cpp_counts_the_headers_that_the_compiler_read(gym):
    def build(folder, word):
        message = folder.refusal(*small_run(strategy="mine.cpp"))
        assert f"locogym: {word}" in message
        return "compiling" in message

    files = {
        "mine.cpp": NATIVE,
        "a folder/outer $1#.hpp": '#include "../inner.hpp"',
        "inner.hpp": '#define WORD "one"',
    }
    first, second = Gym(gym.folder / "first"), Gym(gym.folder / "second")
    for each in (first, second):
        each.environment["XDG_CACHE_HOME"] = str(gym.folder / "cache")
        write(each.folder, files)
    assert build(first, "one") and not build(second, "one")
    write(first.folder, {"unused.hpp": "edited"})
    write(second.folder, {"inner.hpp": '#define WORD "two"'})
    assert build(second, "two") and not build(first, "one")


def test_a_header_that_appears_later_is_compiled_in_and_outdates_the_board(gym):
    source = (ROOT / "strategies/local.cpp").read_text()
    optional = '#if __has_include("extra.hpp")\n#include "extra.hpp"\n#endif\n'
    write(gym.folder, {"mine.cpp": optional + source})
    suite = write_suite(gym, {"mine": "mine.cpp"})
    assert gym.json("evaluate", *suite)["entries"][0]["outdated"] is None
    write(gym.folder, {"extra.hpp": "#error it was read"})
    assert "it was read" in gym.refusal(*small_run(strategy="mine.cpp"))
    write(gym.folder, {"extra.hpp": ""})
    assert "without 'extra.hpp'" in gym.json("leaderboard")["entries"][0]["outdated"]
