"""EXO Gym's Datasets, factories and batches, in the form that locogym.Task takes."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, default_collate

# A Dataset, or a factory that is called as factory(rank, num_nodes, train_dataset=...).
Source = Dataset[Any] | Callable[..., Dataset[Any]]


class MadeByFactory(Dataset[Any]):
    """Each process that reads it calls the factory itself, so what that returns need not be picklable."""

    def __init__(self, factory: Any, seed: int, rank: int, num_nodes: int, *, is_training: bool) -> None:
        self._make = partial(factory, rank, num_nodes, train_dataset=is_training)
        self._seed = seed

    @cached_property
    def _made(self) -> Any:
        with _generators_seeded(self._seed):  # so that a random split is the same in all of them
            return self._make()

    def __len__(self) -> int:
        return len(self._made)

    def __getitem__(self, index: int) -> Any:
        return self._made[index]

    def __getstate__(self) -> dict[str, Any]:
        return {"_make": self._make, "_seed": self._seed}


def training_data(source: Source, seed: int) -> Any:
    return partial(MadeByFactory, source, seed, is_training=True) if _is_factory(source) else source


def validation_data(source: Source, seed: int, num_nodes: int) -> Any:
    """A run has one validation set, so a factory is asked for node 0's."""
    return MadeByFactory(source, seed, 0, num_nodes, is_training=False) if _is_factory(source) else source


def collate_as_tuple(collate: Callable[[list[Any]], Any] | None, samples: list[Any]) -> Any:
    """Where a DataLoader gives a list, EXO Gym's models get a tuple."""
    batch = (collate or default_collate)(samples)
    return tuple(batch) if isinstance(batch, list) else batch


def _is_factory(source: object) -> bool:
    return callable(source) and not hasattr(type(source), "__len__")


@contextmanager
def _generators_seeded(seed: int) -> Iterator[None]:
    before = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
        torch.set_rng_state(before[2])
