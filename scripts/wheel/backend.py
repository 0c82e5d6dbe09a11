"""The build backend behind `pip install` and `make wheel`: compiles locogym against the user's own torch.

A wheel holds the Python packages, and beside them locogym.prefix/, which is laid out like any installation.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyproject_metadata import StandardMetadata

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build-wheel"  # kept, so that building again compiles only what has changed
PREFIX = "locogym.prefix"
_OF_OTHERS = ("libtorch*.so", "libc10*.so", "libmpi.so*")
_FIND_TORCH = """
import importlib.metadata, importlib.util, json
folder = importlib.util.find_spec("torch").submodule_search_locations[0]
print(json.dumps([folder, importlib.metadata.version("torch").partition("+")[0]]))
"""


@dataclass
class Torch:
    folder: str
    version: str  # without its local part: the CPU's and CUDA's builds of one version serve alike


def _users_environment() -> dict[str, str]:
    """Without the two variables by which pip hides the user's packages from a build."""
    return {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTHONNOUSERSITE")}


def _users_torch() -> Torch:
    for environment in (os.environ, _users_environment()):
        found = subprocess.run([sys.executable, "-c", _FIND_TORCH], env=environment, capture_output=True)
        if found.returncode == 0:
            return Torch(*json.loads(found.stdout))
    sys.exit(
        f"locogym is built against the torch that you have, and '{sys.executable}' has none. Install torch "
        "2.11 or later first. With another installer than pip, also pass --no-build-isolation."
    )


def _run(*command: object, **environment: str) -> None:
    words = [str(word) for word in command]
    if subprocess.run(words, env=os.environ | environment).returncode != 0:
        sys.exit(f"locogym was not built: `{' '.join(words[:3])} ...` failed, as it says above.")


def _toolchain() -> Path:
    wanted, folder = Path(__file__).with_name("environment.yml"), WORK / "environment"
    made_from = folder / wanted.name
    if not made_from.exists() or made_from.read_text() != wanted.read_text():
        shutil.rmtree(WORK, ignore_errors=True)
        _run("sh", ROOT / "scripts/create-environment.sh", wanted, folder)
        shutil.copy(wanted, made_from)
    return folder


def _compile(torch: Torch, tools: Path, prefix: Path) -> None:
    path = f"{os.environ['PATH']}:{tools}/bin"
    build = WORK / f"{sys.implementation.cache_tag}-torch-{torch.version}"
    settings = {
        "LOCOGYM_WHEEL": "ON",
        "LOCOGYM_TESTS": "OFF",
        "TORCH_FOLDER": torch.folder,
        "CMAKE_PREFIX_PATH": tools,
        "CMAKE_MAKE_PROGRAM": shutil.which("ninja") or "ninja",  # pip's, which is elsewhere in each build
        "CMAKE_CXX_COMPILER": tools / "bin/g++",
        "CMAKE_EXE_LINKER_FLAGS": f"-Wl,-rpath-link,{tools}/lib",
        "Python3_EXECUTABLE": sys.executable,
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    _run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *definitions, PATH=path)
    # A compiler takes up to 2 GB.
    jobs = min(len(os.sched_getaffinity(0)), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 31)
    _run("cmake", "--build", build, "--parallel", max(1, jobs), PATH=path)
    _run("cmake", "--install", build, "--prefix", prefix, "--strip", PATH=path)


def _lay_out(root: Path, torch: Torch) -> None:
    packages = root / PREFIX / "share/locogym/python"
    for package in list(packages.iterdir()):
        package.rename(root / package.name)
    packages.rmdir()
    (root / PREFIX / "torch-version").write_text(torch.version)
    for binary in (
        *root.glob(f"{PREFIX}/bin/*"),
        *root.glob(f"{PREFIX}/lib/*.so"),
        *root.glob(f"{PREFIX}/lib/locogym/*"),
    ):
        folders = (root / PREFIX / "lib", root / "torch/lib")
        search = ":".join(f"$ORIGIN/{os.path.relpath(folder, binary.parent)}" for folder in folders)
        _run("patchelf", "--force-rpath", "--set-rpath", search, binary)


def _metadata(*dependencies: str) -> StandardMetadata:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    version: Any = re.search(r"project\(locogym VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    project.update(version=version[1], dynamic=[], dependencies=[*dependencies, *project["dependencies"]])
    return StandardMetadata.from_pyproject({"project": project}, ROOT)


def _describe(root: Path, torch: Torch) -> None:
    metadata = _metadata(f"torch=={torch.version}")
    folder = root / f"locogym-{metadata.version}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_bytes(bytes(metadata.as_rfc822()))
    python = f"cp{sysconfig.get_config_var('py_version_nodot')}"
    tag = f"{python}-{python}{sys.abiflags}-{sysconfig.get_platform().replace('-', '_')}"
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: locogym\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    scripts = "".join(f"{name} = {target}\n" for name, target in metadata.scripts.items())
    (folder / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    torch = _users_torch()
    tools = _toolchain()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _compile(torch, tools, scratch / "root" / PREFIX)
        _lay_out(scratch / "root", torch)
        _describe(scratch / "root", torch)
        _run(sys.executable, "-m", "wheel", "pack", scratch / "root", "--dest-dir", scratch)
        # It copies in the libraries that are not the system's, under names that clash with no others.
        flags = [f"--exclude={pattern}" for pattern in _OF_OTHERS]
        flags.append("--disable-isa-ext-check")  # conda's glibc marks programs as needing SSE4.2
        repair = ["repair", *flags, "--wheel-dir", scratch / "repaired", *scratch.glob("*.whl")]
        _run(sys.executable, "-m", "auditwheel", *repair, AUDITWHEEL_LD_LIBRARY_PATH=f"{tools}/lib")
        (wheel,) = (scratch / "repaired").iterdir()
        shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    metadata = _metadata()
    metadata.dynamic_metadata.append("Requires-Dist")
    stem = f"locogym-{metadata.version}"
    files = subprocess.run(
        ["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True
    ).stdout
    with tarfile.open(Path(sdist_directory) / f"{stem}.tar.gz", "w:gz") as archive:
        for file in filter(None, files.split("\0")):
            archive.add(ROOT / file, f"{stem}/{file}")
        text = bytes(metadata.as_rfc822())
        entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    return f"{stem}.tar.gz"
