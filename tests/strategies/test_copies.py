"""Any built-in's file, copied out alone, is a working plugin."""

import re
import shlex

import pytest
from gym import BUILD, EVERY_STRATEGY, LIVE, ROOT, WITH_SERVERS

SOURCES = sorted((ROOT / "strategies").glob("*.cpp"))


def test_each_file_registers_one_strategy_of_its_own_name(gym):
    registered = {
        file.stem: re.findall(r'^LOCOGYM_STRATEGY\("(.*?)"', file.read_text(), re.M) for file in SOURCES
    }
    names = [each["name"] for each in gym.json("list", "strategies")]
    assert registered == {name.replace("-", "_"): [name] for name in names}


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    """The real one takes 15 s a file. This precompiles LibTorch's header, and does not optimise."""
    folder = tmp_path_factory.mktemp("compiler")
    real = shlex.quote(re.search(r"CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1])
    script = folder / "c++"
    script.write_text(f"""#!/bin/bash
flags=()
for word in "$@"; do [[ $word == -iquote ]] && break; flags+=("$word"); done
cd {shlex.quote(str(folder))}
[[ -e common.hpp.gch ]] || {real} "${{flags[@]}}" -O0 -c -x c++-header common.hpp -o common.hpp.gch
exec {real} "$@" -O0 -include "$PWD/common.hpp"
""")
    script.chmod(0o755)
    (folder / "common.hpp").write_text("#include <ATen/ATen.h>\n")
    return script


@pytest.mark.parametrize("spec", [*EVERY_STRATEGY, *WITH_SERVERS])
def test_a_copy_gives_the_built_ins_result(gym, compiler, spec):
    name, colon, options = spec.partition(":")
    gym.environment |= {"LOCOGYM_CXX": str(compiler), "XDG_CACHE_HOME": str(gym.folder)}
    gym("new", "mine", "--from", name)
    assert 'LOCOGYM_STRATEGY("mine"' in (gym.folder / "mine.cpp").read_text()
    clock = LIVE if spec in WITH_SERVERS else {}
    copy, original = (
        gym.run(strategy=each, steps=12, nodes=4, **clock) for each in (f"mine.cpp{colon}{options}", spec)
    )
    for key in ("weights_hash", "wire_bytes"):
        assert copy[key] == original[key]


def test_new_from_refuses_what_it_cannot_copy(gym):
    assert "Did you mean 'diloco'?" in gym.refusal("new", "mine", "--from", "dilco")
    assert "in C++" in gym.refusal("new", "mine.py", "--from", "diloco")
    assert "excludes" in gym.refusal("new", "mine", "--from", "diloco", "--python")
    assert list(gym.folder.iterdir()) == []
