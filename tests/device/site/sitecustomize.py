"""Gives the pretend device the Python module that PyTorch wants of any, as torch.cuda is for a GPU."""

import sys
from types import ModuleType

if "parse" not in sys.orig_argv:  # which needs no PyTorch
    import torch

    module = ModuleType("mock")
    vars(module).update(is_available=lambda: True, current_device=lambda: 0, is_initialized=lambda: True)
    vars(module).update(_is_in_bad_fork=lambda: False, manual_seed_all=lambda seed: None)
    vars(module).update(get_amp_supported_dtype=lambda: [torch.bfloat16], device_count=lambda: 2)
    torch._register_device_module("mock", module)
