"""The command as `locogym report` runs it, and the files that it leaves."""

import base64
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from gym import ROOT
from locogym_plots.__main__ import main
from sample_database import SampleDatabase

MARKUP = '<script>alert("x")</script> --> & \''
STEMS = [
    "loss-steps",
    "loss-bytes",
    "loss-wall-time",
    "training-loss",
    "drift",
    "curve-script-alert-x-script",
]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    database = SampleDatabase(root / "runs.db")
    database.add_run("allreduce")
    database.add_run("local", bytes_per_step=0, drift=0.1)
    database.add_run(MARKUP, status="diverged", done=40, message=f"{MARKUP}\x1b[2J", curves=[MARKUP])
    database.add_run("broken", status="failed", done=0)
    database.add_run("left-out", nodes=8)
    database.connection.close()
    command = [sys.executable, "-W", "error", "-m", "locogym_plots", "--db", database.path]
    command += ["--out", root / "a/b", "--runs", "1,2,3,4"]
    done = subprocess.run(command, capture_output=True, cwd=ROOT / "plotting")
    assert (done.returncode, done.stdout) == (0, b""), done.stderr
    return root / "a/b"


def test_every_figure_is_written_in_every_format(report):
    starts = {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}
    expected = {f"{stem}.{extension}" for stem in STEMS for extension in starts}
    assert {path.name for path in report.iterdir()} == expected | {"index.html"}
    for name in expected:
        assert (report / name).read_bytes().startswith(starts[name[-3:]])


def test_the_page_is_self_contained_and_light(report):
    elements = Page(report / "index.html").elements
    addresses = [value for _, each in elements for name, value in each.items() if name in ("src", "href")]
    assert len(addresses) == len(STEMS)
    for address in addresses:
        svg = base64.b64decode(address.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(svg).tag.endswith("svg")
    assert (report / "index.html").stat().st_size < 700_000


def test_the_page_shows_the_chosen_runs_as_plain_text(report):
    page = Page(report / "index.html")
    assert {"local", "0 B", "100 kB", "diverged", "failed", MARKUP, MARKUP + r"\x1b[2J"} <= {*page.texts}
    assert "left-out" not in page.texts
    assert "script" not in {tag for tag, _ in page.elements}


def test_a_report_of_two_workloads_replaces_an_earlier_one(report, database, tmp_path):
    out = shutil.copytree(report, tmp_path / "out")
    for nodes in (2, 8):
        database.add_run(status="running", done=0, nodes=nodes)
    assert main(["--db", str(database.path), "--out", str(out)]) == 0
    assert {path.name.partition("-")[0] for path in out.iterdir()} == {"index.html", "workload1", "workload2"}
    assert [tag for tag, _ in Page(out / "index.html").elements].count("h2") == 2


@pytest.mark.parametrize(
    ("statement", "arguments", "message"),
    [
        ("", ["--db", "absent.db"], "'absent.db' does not exist; pass --db"),
        ("", ["--db", "."], "'.' is not a file"),
        ("", ["--db", "notes.txt"], "'notes.txt' is not a locogym database"),
        ("PRAGMA application_id = 0", [], "is not a locogym database"),
        ("PRAGMA user_version = 99", [], "version 99, but this locogym reads 3; upgrade"),
        ("DELETE FROM run_rows", [], "holds no runs; record one"),
        ("", ["--runs", "1,42"], "has no run 42"),
        ("", ["--out", "notes.txt"], "'notes.txt': it is not a folder; choose another"),
        ("", ["--out", "notes.txt/report"], "cannot write the report to 'notes.txt/report'"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(database, monkeypatch, capsys, statement, arguments, message):
    root = database.path.parent
    monkeypatch.chdir(root)
    (root / "notes.txt").write_text("not a database\n" * 20)
    database.add_run()
    database.execute(statement)
    before = set(root.iterdir())
    assert main(["--db", str(database.path), "--out", "out", *arguments]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and message in printed.err
    assert set(root.iterdir()) == before


def test_a_malformed_list_of_runs_exits_2(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--db", "runs.db", "--out", "out", "--runs", "3-5"])
    assert "'3-5' is not a list of run ids; write it like 3,4,5" in capsys.readouterr().err
