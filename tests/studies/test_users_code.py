"""A user's code is known by what the compiler or the interpreter really read."""

import hashlib
import py_compile

from gym import Gym, mpirun, small_run
from suites import study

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


def test_a_models_modules_count_too(gym):
    def loss():
        (run,) = gym.json(*study("compare", "local", model="task.py", nodes=1, steps=1))
        return run["id"], run["val_loss"]

    write(gym.folder, {"task.py": TASK, "sizes.py": "SCALE = 1"})
    first = loss()
    assert loss() == first
    write(gym.folder, {"sizes.py": "SCALE = 10"})
    assert loss()[1] > 5 * first[1]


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
