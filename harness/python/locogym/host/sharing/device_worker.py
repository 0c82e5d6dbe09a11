"""A PyTorch file's passes on a device, on each node's own tensors; see harness/host/model_on_device.cpp."""

import contextlib
import gc
import math

import torch
from torch import nn

from .. import link
from ..answering import Answer
from ..workload.probes import PROBED_SAMPLES, at_random
from ..workload.worker import TaskWorker
from .memory import OwnMemory


class DeviceWorker(TaskWorker):
    _has_taken_frozen = _has_been_tried = False

    def answer(self, request: link.Head, tensors: list[torch.Tensor]) -> Answer:
        try:
            match request["kind"]:
                case "attach":
                    self._move_model(request["model"])
                    self._attach(request["model"])
                    return {}, []
                case "probe_samples":
                    return {"all_count": self._do_all_samples_count()}, []
                case "end_trial":
                    self._let_go()
                    self._has_been_tried = True
                    return {}, []
                case "train" | "validate":
                    _, frozen, *flats = tensors
                    self._take_frozen(frozen)
                    self._bind(OwnMemory(flats))
                    self._whole_gradient = [flats[1].data]
            return super().answer(request, tensors)
        except torch.OutOfMemoryError as error:
            return {"out_of_memory": str(error)}, []
        except Exception as error:
            if self._has_been_tried and "device" in str(error):
                error.add_note("If the model was written for the CPU, train it with --devices cpu.")
            raise

    def _move_model(self, entries: list[link.Head]) -> None:
        file = self._file
        self._frozen = [entry for entry in file.entries() if entry["kind"] == "frozen"]
        for part in (file.model, file.task.loss, *file.task.metrics.values()):
            if isinstance(part, nn.Module):
                part.to(self._device)
        for entry in (*entries, *self._frozen):  # to() gives each user of a tied buffer its own
            for path, _, key in (alias.rpartition(".") for alias in entry["aliases"]):
                setattr(file.model.get_submodule(path), key, file.tensor(entry))
        self._frozen_tensors = [file.tensor(entry) for entry in self._frozen]

    def _take_frozen(self, flat: torch.Tensor) -> None:
        """Replicas share theirs, so a model that may write to them is given a copy, once, as a child is."""
        if self._plan.may_keep_state:
            if self._has_taken_frozen:
                return
            flat, self._has_taken_frozen = flat.clone(), True
        parts = flat.data.split_with_sizes([math.prod(entry["shape"]) for entry in self._frozen])
        for entry, tensor, values in zip(self._frozen, self._frozen_tensors, parts, strict=True):
            tensor.data = values.view(entry["shape"])

    def _let_go(self) -> None:
        """Of a trial's replica, and of the memory that its passes took."""
        self._buffers, self._gradients, self._whole_gradient = [], [], []
        self._has_taken_frozen = False
        for tensor in (*(parameter for _, parameter in self._trained), *self._frozen_tensors):
            tensor.grad, tensor.data = None, torch.empty(0, device=self._device)
        free_cached_memory(self._device)

    @torch.no_grad()
    def _do_all_samples_count(self) -> bool:
        """Whether each of many training samples has a loss by itself. False where that would not matter."""
        file = self._file
        if file.shard_sizes or self._plan.anchors[0] is None:
            return False
        self._begin_pass(training=False)
        for copies in (1, 2):
            with contextlib.suppress(RuntimeError, ValueError, IndexError):  # a model need not take just one
                scores = (
                    self._score_validation([file.training[index]] * copies, may_be_empty=False)
                    for index in at_random(file.training, PROBED_SAMPLES)
                )
                return all(not score.has_count and score.loss.isfinite().item() for score in scores)
        return False


def free_cached_memory(device: torch.device) -> None:
    """A study tries a model in its own process, and its runs then need the device."""
    gc.collect()
    if empty_cache := getattr(torch.get_device_module(device), "empty_cache", None):
        empty_cache()
