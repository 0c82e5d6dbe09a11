"""One run of a user's file: its MODEL and its two Datasets."""

import hashlib
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import ConcatDataset, IterableDataset, default_collate

from ...errors import UsageError
from .. import line, link
from ..author import describe, run_file
from ..reading import READING
from .building import built_task
from .lent_data import lent_datasets
from .seeding import MARK, Marks, Seeding, seed_generators, with_marks

_HASHED_SAMPLES = 256
_BUILDING_THE_MODEL, _BUILDING_THE_DATA = -1, -2  # as statements that follow the file's own
_NOTED_FILES = 100  # of one suffix, since a Dataset may have a file for each of a million samples


@dataclass
class Source:
    text: bytes
    name: str
    folder: str
    nodes: int
    keywords: dict[str, Any] | None  # the options that were given, if MODEL takes any

    def run(self, marks: Marks, *, is_marked: bool = False) -> ModuleType:
        READING.begin(self.folder, most_of_a_kind=_NOTED_FILES)
        return run_file(
            self.text, self.name, self.folder, "task", with_marks if is_marked else None, {MARK: marks}
        )


class TaskFile:
    def __init__(self, source: Source, seeding: Seeding, *, notes_draws: bool = False) -> None:
        self.name = source.name
        marks = Marks(seeding)
        self.module = source.run(marks, is_marked=notes_draws or bool(seeding.jumps))
        marks(_BUILDING_THE_MODEL)
        self.task = built_task(self.module, self.name, source.keywords)
        self.model: Any = self.task.model
        self.collate: Callable[[list[Any]], Any] = self.task.collate or default_collate
        # Where MODEL is the module itself, forward gets a dict batch whole, whatever its arguments are named.
        self.takes_keywords = self.model is not self.module.MODEL
        self.shard_sizes: list[int] = []  # if each node has its own Dataset
        marks(_BUILDING_THE_DATA)
        self.training, self.validation = self._datasets(source.nodes)
        marks.end()
        self.draws = marks.draws

    def _datasets(self, nodes: int) -> tuple[Any, Any]:
        train = self.task.train
        if train is None:
            return lent_datasets(self.name, self.task.context)
        if callable(train) and not isinstance(train, type) and not hasattr(train, "__getitem__"):
            shards = [
                self._checked(train(node, nodes), f"node {node}'s training data") for node in range(nodes)
            ]
            self.shard_sizes = [len(shard) for shard in shards]
            train = ConcatDataset(shards)
        return self._checked(train, "TRAIN_DATASET"), self._checked(self.task.validation, "VAL_DATASET")

    def _checked(self, dataset: Any, variable: str) -> Any:
        has_methods = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
        if not has_methods or isinstance(dataset, type | IterableDataset) or len(dataset) == 0:
            raise UsageError(
                f"'{self.name}' must set {variable} to a Dataset with len(), indexing and some samples"
            )
        return dataset

    def entries(self) -> list[link.Head]:
        """The tensors of the state_dict, as Region::layout_from reads them, but for their roles."""
        saved = self.model.state_dict()
        named = [*self.model.named_parameters(remove_duplicate=False)]
        named += [item for item in self.model.named_buffers(remove_duplicate=False) if item[0] in saved]
        entries: dict[int, link.Head] = {}
        for name, tensor in named:
            if id(tensor) in entries:
                entries[id(tensor)]["aliases"].append(name)
            elif kind := self._kind(name, tensor):
                entries[id(tensor)] = {
                    "name": name,
                    "aliases": [],
                    "shape": list(tensor.shape),
                    "kind": kind,
                    "block": next((int(part) for part in name.split(".") if part.isdecimal()), -1),
                }
        if not any(entry["kind"] == "parameter" for entry in entries.values()):
            raise UsageError(f"in '{self.name}', MODEL has no parameter to train")
        return list(entries.values())

    def _kind(self, name: str, tensor: torch.Tensor) -> str | None:
        """None for a mask or an index table, which stays with the module as it is."""
        if nn.parameter.is_lazy(tensor):
            raise UsageError(f"in '{self.name}', '{name}' has no shape yet; call MODEL once in the file")
        # A file may move its model to a GPU if it sees one.
        is_at_hand = tensor.device.type in ("cpu", line.current.wire.device.type)
        if is_at_hand and not tensor.is_floating_point() and not tensor.requires_grad:
            return "counter" if tensor.dtype == torch.int64 and not isinstance(tensor, nn.Parameter) else None
        if tensor.dtype != torch.float32 or not is_at_hand:
            found = f"{tensor.dtype} on {tensor.device}"
            raise UsageError(f"in '{self.name}', '{name}' is {found}; it must be float32 on the CPU")
        if not isinstance(tensor, nn.Parameter):
            return "buffer"
        return "parameter" if tensor.requires_grad else "frozen"

    def tensor(self, entry: link.Head) -> torch.Tensor:
        path, _, key = entry["name"].rpartition(".")
        tensor: torch.Tensor = getattr(self.model.get_submodule(path), key)
        return tensor

    def data_hash(self) -> str:
        digest = hashlib.sha256()
        for dataset in (self.training, self.validation):
            size = len(dataset)
            digest.update(f"{size};".encode())
            seed_generators(0)
            try:
                for index in sorted({i * size // _HASHED_SAMPLES for i in range(_HASHED_SAMPLES)}):
                    for part in bytes_in(self.collate([dataset[index]])):
                        digest.update(part)
            except Exception as error:
                raise UsageError(f"cannot read the data of '{self.name}': {describe(error)}") from None
        return digest.hexdigest()

    def labels(self) -> list[int]:
        """The Task's own. Without those, empty unless each sample is an (input, class) pair."""
        samples = (self.training[index] for index in range(len(self.training)))
        if (given := self.task.labels) is not None:
            labels = [np.asarray(label) for label in (map(given, samples) if callable(given) else given)]
            if len(labels) != len(self.training) or any(label.ndim > 0 for label in labels):
                raise UsageError(
                    f"in '{self.name}', there are {len(labels)} labels for {len(self.training)} training "
                    "samples; give each sample one number or name"
                )
        else:
            try:
                labels = [np.asarray(operator.index(label)) for _, label in samples]
            except (TypeError, ValueError):
                return []
        return [int(rank) for rank in np.unique(labels, return_inverse=True)[1]]


def bytes_in(batch: object, depth: int = 2) -> Iterator[bytes]:
    """`depth` limits how far it looks into objects whose repr is only an address."""
    if isinstance(batch, torch.Tensor):
        dense = batch.detach().cpu().to_dense().contiguous()
        yield f"{dense.dtype}{list(dense.shape)}".encode() + bytes(link.memory_of(dense))
    elif isinstance(batch, Mapping | list | tuple):
        for item in batch.items() if isinstance(batch, Mapping) else batch:
            yield from bytes_in(item, depth)
    elif type(batch).__repr__ is object.__repr__:
        yield from bytes_in(getattr(batch, "__dict__", None) if depth > 0 else None, depth - 1)
    else:
        yield repr(batch).encode()
