"""Tells a script which of its arguments to Trainer have no effect here, and why."""

import functools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

_REASONS = {
    "autocast": "the model trains on the CPU, and there in float32",
    "correlation_interval": "each evaluation records the replicas' drift instead, in the view `evaluations`",
    "device": "PyTorch sees no CUDA device, so the model trains on the CPU",
    "devices": "it numbers CUDA devices, and the model trains on the CPU",
    "force_minibatch_recalculate": "no size is probed; without minibatch_size a batch takes one pass",
    "log_x_axis": "curves are logged by step",
    "num_epochs": "max_steps sets the length of the run",
    "save_dir": "checkpoints go beside the database, where `locogym resume` finds them",
    "shuffle": "each node goes through its samples in a new order every epoch",
    "start_port": "the nodes open no ports",
}

# Those of a DataLoader that leave a sample as it is.
_LOADER_SETTINGS = {
    *("num_workers", "persistent_workers", "prefetch_factor", "multiprocessing_context", "worker_init_fn"),
    *("pin_memory", "pin_memory_device", "timeout", "in_order", "drop_last", "generator"),
}


def warn_unless(name: str, value: object, *harmless: object) -> None:
    """`harmless` are the values that ask for what happens anyway."""
    if value not in harmless:
        warn_once(f"{name}={value!r} has no effect: {_REASONS[name]}")


def warn_of_unknown(names: Iterable[str]) -> None:
    for name in names:
        warn_once(f"'{name}' has no effect: Trainer.fit has no such argument; check its spelling")


def check_loader_settings(settings: Mapping[str, Any]) -> None:
    """Of `dataloader_kwargs`, only collate_fn is used."""
    if unknown := sorted(settings.keys() - _LOADER_SETTINGS - {"collate_fn"}):
        raise ValueError(
            f"dataloader_kwargs cannot set {', '.join(unknown)}: locogym deals the samples itself. "
            "Use batch_size for their number, and a factory to choose each node's."
        )
    if unused := sorted(settings.keys() & _LOADER_SETTINGS):
        warn_once(
            f"{', '.join(unused)} in dataloader_kwargs: no effect, since there is no DataLoader; "
            "batches are fetched where the model runs, all of the full size"
        )


@functools.cache
def warn_once(text: str) -> None:
    """Printed, since training scripts often silence the module `warnings`."""
    print(f"warning: {text}", file=sys.stderr)
