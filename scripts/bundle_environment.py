"""Copies what locogym needs at run time out of its conda environment, for an installation to keep.

Usage: bundle_environment.py ENVIRONMENT FOLDER

It takes the packages that ENVIRONMENT/environment.yml lists before its development tools, and all that they
depend on. Python, the compiler and the libraries find their files relative to themselves, so the copy can be
moved; Installation::introduce_bundle and locogym-mpirun tell the few that do not.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

DEVELOPMENT_MARK = "# Only for development"
UNNEEDED = re.compile(r"^share/(doc|info|locale|man)/|/sysroot/usr/(lib|lib64|share)/(locale|i18n)/")


def package_name(specification: str) -> str:
    return re.split(r"[ =<>!~\[]", specification)[0]


def runtime_packages(environment: Path) -> list[dict[str, Any]]:
    records = (json.loads(file.read_text()) for file in environment.glob("conda-meta/*.json"))
    installed = {record["name"]: record for record in records}
    listed = (
        (environment / "environment.yml").read_text().split("dependencies:")[1].split(DEVELOPMENT_MARK)[0]
    )
    wanted = [package_name(entry) for entry in re.findall(r"^ *- (\S+)", listed, re.MULTILINE)]
    chosen = {}
    while wanted:
        name = wanted.pop()
        if name not in chosen and not name.startswith("__"):  # those are properties of the machine
            chosen[name] = installed[name]
            wanted += map(package_name, installed[name]["depends"])
    return list(chosen.values())


def place(source: Path, target: Path, environment: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        link = source.readlink()
        target.symlink_to(os.path.relpath(link, source.parent) if link.is_relative_to(environment) else link)
    elif source.is_file():
        try:
            target.hardlink_to(source)
        except OSError:  # another file system
            shutil.copy2(source, target)


def main() -> None:
    environment, folder = (Path(argument).absolute() for argument in sys.argv[1:])
    files = {file for package in runtime_packages(environment) for file in package["files"]}
    # An earlier installation stays whole until the new one is.
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    for file in sorted(files):
        if not UNNEEDED.search(file):
            place(environment / file, partial / file, environment)
    for packages in partial.glob("lib/python3.*/site-packages"):
        # From PREFIX/libexec/locogym/lib/python3.N/site-packages, so that its Python can import locogym.
        (packages / "locogym.pth").write_text("../../../../../share/locogym/python\n")
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


if __name__ == "__main__":
    main()
