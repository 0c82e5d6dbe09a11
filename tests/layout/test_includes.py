"""Includes run one way (docs/architecture.md)."""

import re

import pytest
from gym import ROOT

PUBLIC = "harness/include"
# A folder may include itself, the public headers and those before it.
LAYERS = [
    PUBLIC,
    "harness/base",
    "datasets",
    "harness/network",
    "results/store",
    "results/scoring",
    "harness/toolkit",
    "harness/comm",
    "harness/engine",
    "harness/checkpoint",
    "harness/live",
    "harness/plugins",
    "harness/host",
    "harness/run",
    "harness/studies",
    "harness/cli",
]
TENSOR_FREE = ("harness/base/", "harness/network/", "results/", "harness/cli/")
SOURCES = {
    str(file.relative_to(ROOT)): file.read_text()
    for folder in ("harness", "results", "datasets", "models", "strategies")
    for file in (ROOT / folder).rglob("*.[ch]pp")
}


def includes_of(text):
    names = re.findall(r'^\s*#\s*include\s*["<]([^">]+)', text, re.MULTILINE)
    return [f"{PUBLIC}/{name}" if name.startswith("locogym/") else name for name in names]


def layer_of(path):
    return next((place for place, layer in enumerate(LAYERS) if path.startswith(layer + "/")), None)


def may_include(file, header):
    if header.startswith(PUBLIC):
        return True
    if file.startswith("models/"):
        return header.startswith("models/")
    own, other = layer_of(file), layer_of(header)
    return own is not None and other is not None and other <= own


def wrong_includes(sources):
    """Also those that are not spelled from the project's root, which could hide their direction."""
    return [
        f"{file} includes {header}"
        for file, text in sources.items()
        for header in includes_of(text)
        if ".." in header or (header in sources and not may_include(file, header))
    ]


def reaches_tensors(file, seen):
    seen.add(file)
    return any(
        header.startswith(("ATen/", "c10/"))
        or (header in SOURCES and header not in seen and reaches_tensors(header, seen))
        for header in includes_of(SOURCES[file])
    )


def test_no_include_runs_the_wrong_way():
    assert len(SOURCES) > 200
    assert wrong_includes(SOURCES) == []


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("harness/engine/crew.cpp", "harness/checkpoint/node_snapshot.hpp"),
        ("harness/studies/sweep.cpp", "harness/cli/output.hpp"),
        ("results/store/store.cpp", "results/scoring/statistics.hpp"),
        ("strategies/diloco.cpp", "harness/base/text.hpp"),
        ("strategies/diloco.cpp", "strategies/sparta.cpp"),
        ("harness/include/locogym/node.hpp", "harness/base/text.hpp"),
        ("harness/base/text.cpp", "../cli/output.hpp"),
        ("harness/elsewhere/new.cpp", "harness/base/text.hpp"),
    ],
)
def test_one_that_does_is_found(file, header):
    assert f"{file} includes {header}" in wrong_includes(SOURCES | {file: f'#include "{header}"'})


def test_the_folders_without_tensors_stay_so():
    assert reaches_tensors("harness/engine/crew.cpp", set())
    assert [file for file in SOURCES if file.startswith(TENSOR_FREE) and reaches_tensors(file, set())] == []


def test_sql_stays_in_the_store_and_mpi_in_its_module():
    def files_with(pattern):
        return {file.rpartition("/")[0] for file, text in SOURCES.items() if re.search(pattern, text)}

    assert files_with(r'"(SELECT|INSERT|UPDATE|DELETE|PRAGMA) ') == {"results/store"}
    assert files_with(r"<mpi\.h>") == {"harness/comm/mpi"}
