"""Where locogym's compiled parts are, and which files are nobody's own code."""

import os
import site
import sysconfig
from pathlib import Path

# The package lies in PREFIX/share/locogym/python, except in a sandbox.
PACKAGES = Path(__file__).absolute().parents[1]
PREFIX = Path(os.environ.get("LOCOGYM_PREFIX") or PACKAGES.parent.parent.parent)
PROGRAM = PREFIX / "bin/locogym"
EXTENSION = PREFIX / "lib/locogym/_native.so"

LIBRARY_FOLDERS = tuple(
    f"{folder}/"
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        PACKAGES / "locogym",
    )
)
