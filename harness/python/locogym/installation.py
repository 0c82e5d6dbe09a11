"""Where locogym's compiled parts are, and which files are nobody's own code."""

import os
import site
import sys
import sysconfig
from pathlib import Path

from .errors import UsageError

# Outside a sandbox, the package lies in PREFIX/share/locogym/python, or in a wheel beside PREFIX.
PACKAGES = Path(__file__).absolute().parents[1]
_OF_A_WHEEL = PACKAGES / "locogym.prefix"
_OWN_PREFIX = _OF_A_WHEEL if _OF_A_WHEEL.is_dir() else PACKAGES.parent.parent.parent
PREFIX = Path(os.environ.get("LOCOGYM_PREFIX") or _OWN_PREFIX)
PROGRAM = PREFIX / "bin/locogym"
EXTENSION = PREFIX / "lib/locogym/_native.so"
_TORCH_VERSION = PREFIX / "torch-version"  # that a wheel was built for

LIBRARY_FOLDERS = tuple(
    f"{folder}/"
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        PACKAGES / "locogym",
    )
)


def program_environment() -> dict[str, str]:
    """What PROGRAM needs in order to work with this interpreter. Raises UsageError if it cannot."""
    if not PROGRAM.is_file():
        raise UsageError(
            f"there is no program at '{PROGRAM}'; run `make`, and import locogym from what it builds"
        )
    if not is_from_a_wheel():
        # Objects that this interpreter has packed need it to unpack them.
        return {"LOCOGYM_PYTHON": sys.executable} | os.environ

    import certifi

    chosen = Path(os.environ.get("LOCOGYM_PYTHON") or sys.executable)
    if chosen.parent != Path(sys.executable).parent:
        raise UsageError(
            f"LOCOGYM_PYTHON is '{chosen}', but a locogym from pip works only with its own Python, "
            f"'{sys.executable}'. Unset it, or install locogym there too."
        )
    environment = {"SSL_CERT_FILE": certifi.where()} | os.environ
    folder, version = sysconfig.get_config_vars("LIBDIR", "LDVERSION")
    environment.update(
        LOCOGYM_PYTHON=sys.executable, LOCOGYM_PYTHON_LIBRARY=f"{folder}/libpython{version}.so.1.0"
    )
    if (torch := matching_torch()).parent != PACKAGES:
        folders = (str(torch / "lib"), os.environ.get("LD_LIBRARY_PATH"))
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return environment


def matching_torch() -> Path:
    """The folder of the torch that a wheel was built against. Raises UsageError if there is another."""
    from importlib import metadata

    wanted = _TORCH_VERSION.read_text()
    torch = next(iter(metadata.distributions(name="torch")), None)
    if torch is None or torch.version.partition("+")[0] != wanted:
        raise UsageError(
            f"this locogym was built for torch {wanted}, and '{sys.executable}' has "
            f"{f'torch {torch.version}' if torch else 'none'}. Run `pip install torch=={wanted}`, or build "
            "locogym for yours: `pip install --force-reinstall --no-deps --no-cache-dir SOURCE`, where "
            "SOURCE is its checkout or git URL."
        )
    return Path(str(torch.locate_file("torch")))


def is_from_a_wheel() -> bool:
    return _TORCH_VERSION.exists()
