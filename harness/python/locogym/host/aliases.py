"""The names under which users' files, and the checkpoints that they made, know locogym's modules."""

import importlib
import pkgutil
import sys

from .. import exogym

# A checkpoint of 1.0 names the host's classes by this package.
FORMER_HOST = "locogym_host"


def offer_exogym() -> None:
    """Makes `import exogym` give locogym.exogym, in this process alone."""
    inner = [module.name for module in pkgutil.walk_packages(exogym.__path__, f"{exogym.__name__}.")]
    for name in (exogym.__name__, *(name for name in inner if not name.endswith("__main__"))):
        sys.modules[name.removeprefix("locogym.")] = importlib.import_module(name)


def present_name(module: str) -> str:
    """Of a module that a checkpoint names."""
    package, dot, rest = module.partition(".")
    return f"{__package__}{dot}{rest}" if package == FORMER_HOST else module
