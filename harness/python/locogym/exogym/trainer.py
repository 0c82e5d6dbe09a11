"""EXO Gym's Trainer, on locogym.run."""

import copy
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from . import no_effect, placement
from .csv_logs import write_logs
from .data import Source, collate_as_tuple, training_data, validation_data

_Model = TypeVar("_Model", bound=torch.nn.Module)
_DEFAULT_SAVE_DIR = "./checkpoints"


class Trainer:
    """`model(batch)` returns the loss. Each data set is a Dataset, or a factory of one for each node."""

    run: Any = None  # what locogym.run returned in the latest fit

    def __init__(
        self,
        model: torch.nn.Module,
        train_dataset: Source,
        val_dataset: Source,
        start_port: int | None = None,
        device: str | None = None,
        devices: list[int] | None = None,
    ) -> None:
        no_effect.warn_unless("start_port", start_port, None)
        self.device, self.devices = device, devices
        self.model_orig = model
        self.train_dataset = train_dataset
        self.val_dataset = val_dataset

    def fit(
        self,
        num_epochs: float = 1,
        strategy: Any = None,
        num_nodes: int | None = None,
        max_steps: int | None = None,
        batch_size: int = 16,
        minibatch_size: int | None = None,
        shuffle: bool = True,
        val_size: int = 64,
        val_interval: int = 100,
        autocast: bool = False,
        checkpoint_interval: int | None = None,
        correlation_interval: int | None = None,
        save_dir: str = _DEFAULT_SAVE_DIR,
        dataloader_kwargs: dict[str, Any] | None = None,
        *,
        seed: int = 42,
        run_name: str | None = None,
        wandb_project: str | None = None,
        disable_logging: bool = False,
        log_x_axis: str = "step",
        device: str | None = None,
        devices: list[int] | None = None,
        force_minibatch_recalculate: bool = False,
        **kwargs: Any,
    ) -> torch.nn.Module:
        """A copy of the model with the mean of the nodes' final weights. Model and strategy stay as they are.

        Raises locogym.UsageError for bad input, and locogym.RunError if the run fails or diverges.
        """
        import locogym

        if strategy is None or num_nodes is None:
            raise TypeError("Trainer.fit needs strategy and num_nodes, as in fit(1, DiLoCoStrategy(), 4)")
        loader_settings = dataloader_kwargs or {}
        no_effect.check_loader_settings(loader_settings)
        no_effect.warn_of_unknown(kwargs)
        placed = placement.settings_for(device or self.device, devices or self.devices, autocast)
        no_effect.warn_unless("shuffle", shuffle, True)
        no_effect.warn_unless("correlation_interval", correlation_interval, None, 0)
        no_effect.warn_unless("log_x_axis", log_x_axis, "step")
        no_effect.warn_unless("force_minibatch_recalculate", force_minibatch_recalculate, False)
        no_effect.warn_unless("save_dir", save_dir, None if checkpoint_interval else _DEFAULT_SAVE_DIR)
        if max_steps is not None:
            no_effect.warn_unless("num_epochs", num_epochs, None, 1)  # EXO Gym makes scripts give one

        task = locogym.Task(
            copy.deepcopy(self.model_orig).cpu(),
            training_data(self.train_dataset, seed),
            validation_data(self.val_dataset, seed, num_nodes),
            collate=partial(collate_as_tuple, loader_settings.get("collate_fn")),
        )
        settings: dict[str, Any] = {
            "nodes": num_nodes,
            "steps": max_steps,
            "epochs": num_epochs if max_steps is None else None,
            "batch": batch_size,
            "micro_batch": minibatch_size,
            # A run always scores its first and last weights, so the least is one sample.
            "eval_every": val_interval if val_size else 0,
            "eval_samples": val_size or 1,
            "checkpoint_every": checkpoint_interval,
            "seed": seed,
            "label": run_name,
            "log": f"wandb:{wandb_project}" if wandb_project and not disable_logging else None,
            **placed,
        }
        with tempfile.TemporaryDirectory(prefix="locogym-fit-") as scratch:
            weights = Path(scratch) / "weights.safetensors"
            self.run = locogym.run(strategy, model=task, save=str(weights), **settings)
            if not wandb_project and not disable_logging:
                write_logs(
                    Path("logs") / (run_name or time.strftime("%Y%m%d_%H%M%S")),
                    self.run,
                    settings | {"run_id": self.run.id, "strategy": _settings_of(strategy)},
                    samples_a_step=batch_size * num_nodes,
                    has_validation=bool(val_size),
                )
            if self.run.status == "interrupted":
                raise KeyboardInterrupt  # or the script would go on as if it had a trained model
            return _with_weights(self.model_orig, weights)


def _settings_of(strategy: Any) -> Any:
    return strategy.__config__() if hasattr(strategy, "__config__") else type(strategy).__name__


def _with_weights(original: _Model, path: Path) -> _Model:
    """Copied in place, which keeps ties and devices. The file lacks what never trains, such as masks."""
    from safetensors.torch import load_file

    model = copy.deepcopy(original)
    tensors: dict[str, torch.Tensor] = dict(model.named_parameters(remove_duplicate=False))
    tensors |= model.named_buffers(remove_duplicate=False)
    for name, values in load_file(path).items():
        tensors[name].data.copy_(values)
    return model
