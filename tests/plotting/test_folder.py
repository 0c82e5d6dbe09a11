import errno
from pathlib import Path

import pytest
from locogym_plots import InputError, folder


def signed(*names, version="old"):
    return {name: f"{version} {folder.signature(name)}".encode() for name in names}


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def test_an_earlier_report_is_replaced_and_other_files_stay(tmp_path):
    folder.publish(tmp_path, signed("index.html", "drift.png", "accuracy.png"))
    (tmp_path / "accuracy.png").rename(tmp_path / "for-the-paper.png")
    (tmp_path / "notes.pdf").write_bytes(b"mine")
    new = signed("index.html", version="new")
    folder.publish(tmp_path, new)
    kept = {"for-the-paper.png": signed("accuracy.png")["accuracy.png"], "notes.pdf": b"mine"}
    assert contents(tmp_path) == new | kept


@pytest.mark.parametrize("create", [Path.touch, Path.mkdir, lambda path: path.symlink_to("elsewhere")])
def test_a_name_that_is_taken_stops_the_report_before_any_write(tmp_path, create):
    create(tmp_path / "index.html")
    with pytest.raises(InputError, match=r"index\.html' exists and is not part of a locogym report"):
        folder.publish(tmp_path, signed("drift.png", "index.html"))
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, monkeypatch):
    old = signed("drift.png", "index.html")
    folder.publish(tmp_path, old)

    def open_until_full(path, mode="r", open_file=Path.open, **keywords):
        if "index.html" in path.name and "r" not in mode:
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_file(path, mode, **keywords)

    monkeypatch.setattr(Path, "open", open_until_full)
    with pytest.raises(InputError, match="No space left on device"):
        folder.publish(tmp_path, signed(*old, version="new"))
    assert contents(tmp_path) == old
