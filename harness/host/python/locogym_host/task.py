"""A user's own model and data; see harness/host/python_workload.cpp."""

import hashlib
import operator
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import IterableDataset, default_collate

from . import link
from .author import UsageError, describe, run_file
from .node import seed_generators

_HASHED_SAMPLES = 256

Answer = tuple[link.Head, list[torch.Tensor]]


class Task:
    module: ModuleType | None = None

    def answer(self, request: link.Head, tensors: list[torch.Tensor]) -> Answer:
        match request["kind"]:
            case "load_task":
                self._load(request, bytes(link.memory_of(tensors[0])))
            case "describe_model":
                entries = self._entries()
                return {"model": entries}, [self._tensor(entry) for entry in entries]
            case "attach":
                self._attach(request["model"])
            case "frozen":
                self._take_frozen(tensors[0])
            case "describe_data":
                return self._describe_data(), []
            case "labels":
                return {}, [torch.tensor(self._labels(), dtype=torch.int64)]
            case "train":
                return {}, [self._train(tensors[0], request["seed"], request["micro_batch"])]
            case "validate":
                return {}, [self._validate(tensors[0])]
        return {}, []

    def _load(self, request: link.Head, source: bytes) -> None:
        self._name = name = request["name"]
        seed_generators(request["seed"])
        self.module = run_file(source, name, request["folder"], "task")
        self._model: Any = getattr(self.module, "MODEL", None)
        if not isinstance(self._model, nn.Module):
            raise UsageError(f"'{name}' must set MODEL to an nn.Module whose forward(batch) returns the loss")
        self._training, self._validation = self._dataset("TRAIN_DATASET"), self._dataset("VAL_DATASET")

    def _dataset(self, variable: str) -> Any:
        dataset: Any = getattr(self.module, variable, None)
        has_methods = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
        if not has_methods or isinstance(dataset, type | IterableDataset) or len(dataset) == 0:
            raise UsageError(
                f"'{self._name}' must set {variable} to a Dataset with len(), indexing and some samples"
            )
        return dataset

    def _entries(self) -> list[link.Head]:
        """The tensors of the state_dict, as Region::layout_from reads them."""
        linear = [module.weight for module in self._model.modules() if isinstance(module, nn.Linear)]
        tables = [m.weight for m in self._model.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
        roles = {id(weight): "head" for weight in linear[-1:]} | {
            id(weight): "embedding" for weight in tables
        }
        saved = self._model.state_dict()
        named = [*self._model.named_parameters(remove_duplicate=False)]
        named += [item for item in self._model.named_buffers(remove_duplicate=False) if item[0] in saved]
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
                    "role": roles.get(id(tensor), "hidden" if tensor.ndim >= 2 else "vector"),
                    "block": next((int(part) for part in name.split(".") if part.isdecimal()), -1),
                }
        if not any(entry["kind"] == "parameter" for entry in entries.values()):
            raise UsageError(f"in '{self._name}', MODEL has no parameter to train")
        return list(entries.values())

    def _kind(self, name: str, tensor: torch.Tensor) -> str | None:
        """None for a mask or an index table, which stays in the child as it is."""
        if nn.parameter.is_lazy(tensor):
            raise UsageError(f"in '{self._name}', '{name}' has no shape yet; call MODEL once in the file")
        if tensor.is_cpu and not tensor.is_floating_point() and not tensor.requires_grad:
            return "counter" if tensor.dtype == torch.int64 and not isinstance(tensor, nn.Parameter) else None
        if tensor.dtype != torch.float32 or not tensor.is_cpu:
            found = f"{tensor.dtype} on {tensor.device}"
            raise UsageError(f"in '{self._name}', '{name}' is {found}; it must be float32 on the CPU")
        if not isinstance(tensor, nn.Parameter):
            return "buffer"
        return "parameter" if tensor.requires_grad else "frozen"

    def _tensor(self, entry: link.Head) -> torch.Tensor:
        path, _, key = entry["name"].rpartition(".")
        tensor: torch.Tensor = getattr(self._model.get_submodule(path), key)
        return tensor

    def _attach(self, entries: list[link.Head]) -> None:
        """Parameters and gradients become views of the region. Buffers are copied: a model may rebind one."""
        region = link.Region()
        self._buffers = [(entry, region.value(entry)) for entry in entries if entry["gradient"] is None]
        self._gradients = []
        for entry in entries:
            if (gradient := region.gradient(entry)) is not None:
                parameter = self._tensor(entry)
                parameter.data = region.value(entry)
                self._gradients.append((parameter, gradient))

    def _take_frozen(self, flat: torch.Tensor) -> None:
        frozen = [self._tensor(entry) for entry in self._entries() if entry["kind"] == "frozen"]
        for tensor, values in zip(frozen, flat.split_with_sizes([t.numel() for t in frozen]), strict=True):
            tensor.copy_(values.view(tensor.shape))

    def _describe_data(self) -> link.Head:
        digest = hashlib.sha256()
        for dataset in (self._training, self._validation):
            size = len(dataset)
            digest.update(f"{size};".encode())
            seed_generators(0)
            try:
                for index in sorted({i * size // _HASHED_SAMPLES for i in range(_HASHED_SAMPLES)}):
                    for part in _bytes_in(default_collate([dataset[index]])):
                        digest.update(part)
            except Exception as error:
                raise UsageError(f"cannot read the data of '{self._name}': {describe(error)}") from None
        return {
            "training": len(self._training),
            "validation": len(self._validation),
            "hash": digest.hexdigest(),
        }

    def _labels(self) -> list[int]:
        """Empty unless each sample is an (input, class) pair."""
        samples = (self._training[index] for index in range(len(self._training)))
        try:
            labels = [operator.index(label) for _, label in samples]
        except (TypeError, ValueError):
            return []
        return [int(rank) for rank in np.unique(labels, return_inverse=True)[1]]

    def _begin_pass(self, seed: int, *, training: bool) -> None:
        seed_generators(seed)
        self._model.train(training)
        for entry, shared in self._buffers:
            self._tensor(entry).detach().copy_(shared)

    def _score(self, dataset: Any, indices: torch.Tensor) -> tuple[torch.Tensor, Any]:
        output = self._model(default_collate([dataset[index] for index in indices.tolist()]))
        loss, accuracy = (
            (output.get("loss"), output.get("accuracy")) if isinstance(output, Mapping) else (output, None)
        )
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            found = (
                f"a tensor of shape {list(loss.shape)}"
                if isinstance(loss, torch.Tensor)
                else type(loss).__name__
            )
            raise UsageError(
                f"MODEL's forward must return the batch's mean loss, or a dict with 'loss'; it gave {found}"
            )
        return loss.reshape(()), accuracy

    def _train(self, indices: torch.Tensor, seed: int, micro_batch: int) -> torch.Tensor:
        self._begin_pass(seed, training=True)
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        total = torch.zeros(())
        for start in range(0, len(indices), micro_batch):
            chosen = indices[start : start + micro_batch]
            part = self._score(self._training, chosen)[0] * (len(chosen) / len(indices))
            torch.autograd.backward(part)
            total += part.detach()
        for parameter, gradient in self._gradients:
            if parameter.grad is not gradient:
                raise RuntimeError("the model replaced a parameter's .grad; leave gradients to the strategy")
        for entry, shared in self._buffers:
            shared.copy_(self._tensor(entry).detach())
        return total

    @torch.no_grad()
    def _validate(self, indices: torch.Tensor) -> torch.Tensor:
        self._begin_pass(int(indices[0]), training=False)
        score = self._score(self._validation, indices)
        return torch.tensor([float(value) for value in score if value is not None], dtype=torch.float64)


def _bytes_in(batch: object) -> Iterator[bytes]:
    if isinstance(batch, torch.Tensor):
        dense = batch.detach().to_dense().contiguous()
        yield f"{dense.dtype}{list(dense.shape)}".encode() + bytes(link.memory_of(dense))
    elif isinstance(batch, Mapping | list | tuple):
        for item in batch.items() if isinstance(batch, Mapping) else batch:
            yield from _bytes_in(item)
    else:
        yield repr(batch).encode()
