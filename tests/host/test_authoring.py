"""From `new` to `submit`, as docs/writing-a-strategy.md tells it."""

import hashlib
import json
import re

import pytest
from gym import ROOT, small_run
from hosted import commands, examples, stepping

PAGE = "writing-a-strategy.md"

# It includes no tensor header, so it compiles quickly, and it says what it was compiled from.
QUICK = """
#include <locogym/plugin.hpp>
#include "word.hpp"
class locogym::Strategy {};
LOCOGYM_STRATEGY("quick", +[](locogym::Options&) -> std::unique_ptr<locogym::Strategy> {
  throw locogym::UsageError(WORD);
})
"""


def statuses(report):
    return {finding["name"]: finding["status"] for finding in report["checks"] + report["warnings"]}


@pytest.mark.parametrize(("name", "file"), [("mine", "mine.cpp"), ("yours", "yours.py")])
def test_the_manuals_commands(gym, name, file):
    _, run, check, entry = (gym.json(*words) for words in commands(PAGE) if name in " ".join(words))
    source = (gym.folder / file).read_bytes()
    digest = hashlib.sha256(source).hexdigest()
    assert (run["status"], run["plugin_hash"]) == ("finished", digest)

    expected = dict.fromkeys(
        [
            "loads",
            "lowers_loss",
            "repeatable",
            "resumes",
            "threads",
            "awkward_shapes",
            "one_node",
            "survives_failure",
        ],
        "passed",
    )
    assert statuses(check) == expected
    assert check["traffic"] == [{"operation": "all_reduce", "calls": 12 * 4, "bytes": 12 * 6 * 2 * 21984}]
    assert statuses(entry["check"]) == expected | {"threads": "skipped"}
    assert gym.query("SELECT name, version, source, sha256 FROM submissions") == [(name, 1, source, digest)]


def test_the_manuals_two_strategies_agree(gym):
    for name, source in examples(PAGE).items():
        (gym.folder / name).write_text(source)
    native, python = gym.run(strategy="delayed.cpp"), gym.run(strategy="delayed.py")
    assert native["wire_bytes"] == python["wire_bytes"] == 6 * 2 * 4 * native["parameters"]
    assert native["val_loss"] == pytest.approx(python["val_loss"], abs=1e-4)


def test_the_manuals_replay_case(gym):
    (case,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs" / PAGE).read_text(), re.S)
    (gym.folder / "case.json").write_text(case)
    assert "as expected" in gym("replay", "case.json", "--sandbox").stdout


def test_new_overwrites_nothing_and_takes_only_plain_names(gym):
    (gym.folder / "mine.cpp").write_text("precious")
    assert "already exists" in gym.refusal("new", "mine")
    assert (gym.folder / "mine.cpp").read_text() == "precious"
    assert "cannot name a strategy" in gym.refusal("new", 'a"b')
    assert gym.json("new", "other.py") == {"file": "other.py"}


def test_a_library_is_cached_by_its_source_and_own_headers(gym):
    gym.environment["XDG_CACHE_HOME"] = str(gym.folder / "cache")

    def build(name, word, encoding="utf-8"):
        (gym.folder / name).write_bytes(QUICK.replace("\n", "\r\n").encode(encoding))
        (gym.folder / "word.hpp").write_text(f'#define WORD "{word}"\n')
        message = gym.refusal(*small_run(strategy=name))
        assert f"locogym: {word}" in message
        return "compiling" in message

    assert build("a.cpp", "first")
    assert not build("a.cpp", "first")
    assert not build("another name.CPP", "first", "utf-16")
    assert build("a.cpp", "second")


@pytest.mark.parametrize("sandbox", [None, True])
def test_compiler_errors_arrive_whole(gym, sandbox):
    (gym.folder / "bad.cpp").write_text("".join(f"int v{i} = missing_{i};\n" for i in range(200)))
    message = gym.refusal(*small_run(strategy="bad.cpp", sandbox=sandbox))
    for line in (1, 200):
        assert f"bad.cpp:{line}:" in message
        assert f"= missing_{line - 1};" in message


def test_check_warns_of_zeros_and_of_replicas_apart(gym):
    assert statuses(gym.json("check", "sparse-asym-diloco")).keys() >= {"mostly_zeros", "replicas_apart"}
    assert [warning["name"] for warning in gym.json("check", "local")["warnings"]] == ["replicas_apart"]
    assert gym.json("check", "allreduce")["warnings"] == []


def test_check_finds_each_fault(gym):
    body = """
    weight = self.model.transformer.wpe.weight
    weight.data += 1e-9 * (time.time_ns() % 1000)
    assert dist.get_world_size() > 1, "needs company"
    assert self.steps > 0 or all(p.ndim > 0 for p in self.model.parameters()), "no scalars"
    """
    checks = gym.json("check", stepping(gym, body), status=1)["checks"]
    failures = {check["name"]: check["detail"] for check in checks if check["status"] == "failed"}
    assert failures.keys() == {"lowers_loss", "repeatable", "awkward_shapes", "one_node"}
    assert "no scalars" in failures["awkward_shapes"]
    assert "needs company" in failures["one_node"]


def test_check_tells_a_missing_file_from_one_that_does_not_load(gym):
    assert "absent.py" in gym.refusal("check", "absent.py")
    (gym.folder / "broken.py").write_text("STRATEGY = (")
    assert statuses(gym.json("check", "broken.py", status=1)) == {"loads": "failed"}


def test_submissions_are_versioned_by_their_bytes(gym):
    name = "x'); DROP TABLE run_rows; <b>"

    def submit(period):
        (gym.folder / "entry.json").write_text(json.dumps({"modules": [{"name": "fedavg", "H": period}]}))
        row = gym.json("submit", "entry.json", "--name", name, "--author", f"Zoë {period}")
        return row["version"], row["is_new"]

    assert [submit(5), submit(5), submit(6), submit(5)] == [(1, True), (1, False), (2, True), (1, False)]
    rows = gym.query("SELECT name, version, author, language FROM submissions")
    assert rows == [(name, 1, "Zoë 5", "json"), (name, 2, "Zoë 6", "json")]


def test_submit_stores_nothing_that_it_refuses(gym):
    (gym.folder / "broken.py").write_text("STRATEGY = (")
    (gym.folder / "large.py").write_text("#" * 128 * 1024 + "\n")
    assert "was not stored" in gym("submit", "broken.py", "--name", "a", status=1).stderr
    assert "131073 bytes" in gym.refusal("submit", "large.py", "--name", "a")
    assert "one source file" in gym.refusal("submit", "built.so", "--name", "a")
    assert "--name" in gym.refusal("submit", "broken.py", "--name", "two\nlines")
    assert gym.query("SELECT id FROM submissions") == []
    assert "is a built-in strategy" in gym.refusal("submit", "broken.py", "--name", "diloco")
    assert "Did you mean the file broken.py?" in gym.refusal("run", "--strategy", "broken")
