"""The extension module, harness/host/extension."""

import functools
import importlib.util
import sys
from typing import Any

import torch

from .errors import UsageError
from .installation import EXTENSION, is_from_a_wheel, matching_torch


@functools.cache
def native() -> Any:
    if is_from_a_wheel():
        matching_torch()
    specification: Any = importlib.util.spec_from_file_location("locogym._native", EXTENSION)
    try:
        module = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(module)
    except ImportError as error:
        raise UsageError(
            f"locogym's codecs and random streams do not load in '{sys.executable}' with torch "
            f"{torch.__version__} ({error}); use the Python that locogym was built for, and with "
            "TORCH=python, use them only inside a run"
        ) from None
    return module
