"""Trainer's `device`, `devices` and `autocast`, as a run's settings."""

from collections.abc import Sequence

import torch

from . import no_effect


def settings_for(device: object, devices: Sequence[int] | None, autocast: bool) -> dict[str, str]:
    """A script that names a device which is not here still runs, with a warning."""
    name = "" if device is None else str(device)
    kind, _, index = name.partition(":")
    if kind == "cpu" or not torch.cuda.is_available():
        no_effect.warn_unless("device", name, "", "cpu")
        no_effect.warn_unless("devices", devices, None)
        no_effect.warn_unless("autocast", autocast, False)
        return {"devices": "cpu"}
    if kind not in ("", "cuda"):
        no_effect.warn_once(f"device={name!r} has no effect: the model trains on the CUDA devices")
    chosen: Sequence[object] = devices or ([index] if kind == "cuda" and index else [])
    return {
        "devices": ",".join(f"cuda:{each}" for each in chosen) or "auto",
        "precision": "bf16" if autocast else "fp32",
    }
