"""Runs clang-tidy on the build's unity files, so that LibTorch's headers are parsed once for each.

Usage: tidy.py BUILD JOBS [WORD]   With WORD, only the units whose path contains it.
"""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The environment's compiler searches it unasked, so the build's commands do not name it.
HEADERS = Path(shutil.which("clang-tidy") or "").parent.parent / "include"


def tidy(build: Path, unit: str) -> bool:
    command = ["clang-tidy", "--quiet", "-p", str(build), f"--config-file={ROOT / '.clang-tidy'}", unit]
    command.append(f"--extra-arg=-isystem{HEADERS}")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    print(f"clang-tidy {Path(unit).relative_to(ROOT)}\n{result.stdout}", end="", flush=True)
    if result.returncode != 0 and not result.stdout:
        print(result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build, jobs, word = Path(sys.argv[1]), int(sys.argv[2]), "".join(sys.argv[3:])
    commands = json.loads((build / "compile_commands.json").read_text())
    # A kernel is compiled once for each instruction set; the widest and the narrowest stand for all.
    units = {
        entry["file"] for entry in commands if "-mavx2" not in entry["command"] and word in entry["file"]
    }
    with ThreadPoolExecutor(jobs) as pool:
        passed = list(pool.map(lambda unit: tidy(build, unit), sorted(units)))
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
