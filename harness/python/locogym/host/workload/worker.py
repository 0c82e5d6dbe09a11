"""Answers the harness's requests for a file's survey, and for passes over its data."""

import hashlib
import pickle
from functools import partial
from types import ModuleType
from typing import Any

import torch

from .. import line, link
from ..answering import Answer
from ..model import Memory
from .building import model_keywords
from .hidden_state import differing, listed
from .scoring import Score, Scorer, mean_metrics
from .seeding import Marks, Seeding, seed_generators
from .survey import SAMPLES, Plan, state_of, survey
from .task_file import Source, TaskFile


class TaskWorker:
    module: ModuleType | None = None

    def __init__(self) -> None:
        self._device = line.current.wire.device

    def answer(self, request: link.Head, tensors: list[torch.Tensor]) -> Answer:
        match request["kind"]:
            case "describe_task":
                keywords = model_keywords(_source_in(request, tensors).run(Marks(Seeding(0))))
                return {"keywords": keywords and [each.declaration() for each in keywords]}, []
            case "survey":
                findings, plan = survey(_source_in(request, tensors), request)
                return findings, [link.tensor_of(pickle.dumps(plan))]
            case "load_task":
                plan = pickle.loads(link.memory_of(tensors[1]))
                return self._load(_source_in(request, tensors), plan, request["seed"], request["bf16"]), []
            case "start_weights":
                return {}, [self._file.tensor(entry).detach().flatten() for entry in self._file.entries()]
            case "attach":
                self._attach(request["model"])
                self._bind(link.Region())
            case "frozen":
                self._take_frozen(tensors[0])
            case "labels":
                return {}, [torch.tensor(self._file.labels(), dtype=torch.int64, device="cpu")]
            case "train":
                return self._train(tensors[0].tolist(), request)
            case "validate":
                return self._validate(tensors[0].tolist())
        return {}, []

    def _load(self, source: Source, plan: Plan, seed: int | None, bf16: bool) -> link.Head:
        self._file = file = TaskFile(source, plan.seeding if seed is None else Seeding(seed))
        self._plan, self.module = plan, file.module
        state = state_of(file)
        self._score_training, self._score_validation = (
            Scorer(
                file,
                counts=not plan.follows_first_rule,
                anchor=None if index is None else data[index],
                bf16=is_narrow,
            )
            for data, index, is_narrow in zip(
                (file.training, file.validation), plan.anchors, (bf16, False), strict=True
            )
        )
        difference = ""
        if names := differing(plan.digests, state):
            difference = (
                f"each run of '{file.name}' makes {listed(names)} anew, as an unseeded generator or the time "
                "would; give it a seed."
            )
        return {
            "training": len(file.training),
            "validation": len(file.validation),
            "data_hash": state[SAMPLES],
            "state_hash": hashlib.sha256(repr(state).encode()).hexdigest(),
            "difference": difference,
            "shards": file.shard_sizes,
        }

    def _attach(self, entries: list[link.Head]) -> None:
        self._untrained = [entry for entry in entries if entry["kind"] in ("buffer", "counter")]
        self._trained: list[tuple[link.Head, Any]] = [
            (entry, self._file.tensor(entry))
            for entry in entries
            if entry["kind"] in ("parameter", "row_sparse")
        ]
        self._touched: list[list[torch.Tensor]] = []  # for each row-sparse table, the rows of each pass
        for entry, parameter in self._trained:
            if entry["kind"] == "row_sparse":
                self._touched.append([])
                parameter.register_hook(partial(_note_rows, self._touched[-1]))

    def _bind(self, memory: link.Region | Memory) -> None:
        """Parameters and gradients become views of the memory. Buffers are copied: a model may rebind one."""
        self._buffers = [(entry, memory.value(entry)) for entry in self._untrained]
        self._gradients: list[tuple[Any, Any]] = []
        for entry, parameter in self._trained:
            parameter.data = memory.value(entry)
            self._gradients.append((parameter, memory.gradient(entry)))
        self._whole_gradient = [gradient for _, gradient in self._gradients]  # in any pieces

    def _take_frozen(self, flat: torch.Tensor) -> None:
        frozen = [self._file.tensor(entry) for entry in self._file.entries() if entry["kind"] == "frozen"]
        for tensor, values in zip(frozen, flat.split_with_sizes([t.numel() for t in frozen]), strict=True):
            tensor.copy_(values.view(tensor.shape))

    def _begin_pass(self, *, training: bool) -> None:
        self._file.model.train(training)
        _copy([(self._file.tensor(entry).detach(), shared) for entry, shared in self._buffers])

    def _train(self, indices: list[int], request: link.Head) -> Answer:
        seed_generators(request["seed"])
        self._begin_pass(training=True)
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        for rows in self._touched:
            rows[:] = [torch.empty(0, dtype=torch.int64, device=self._device)]
        scores = self._score_training.add_gradients(
            self._file.training,
            indices,
            request["micro_batch"],
            self._whole_gradient,
            all_samples_count=request["all_samples_count"],
        )
        for parameter, gradient in self._gradients:
            if parameter.grad is not gradient:
                raise RuntimeError("the model replaced a parameter's .grad; leave gradients to the strategy")
        _copy([(shared, self._file.tensor(entry).detach()) for entry, shared in self._buffers])
        total = sum(score.weight for score in scores)
        terms = [score.loss * (score.weight / total) for score in scores if score.weight > 0]
        head, metrics = _metrics_of(scores)
        loss = sum(terms, torch.zeros((), device="cpu")) if terms else torch.empty(0)
        return head, [loss, metrics, *(torch.unique(torch.cat(rows)) for rows in self._touched)]

    @torch.no_grad()
    def _validate(self, indices: list[int]) -> Answer:
        self._begin_pass(training=False)
        samples: list[Any] = []
        for index in indices:
            # A sample that is drawn at random is then the same in a batch of any size.
            if not samples or not self._plan.follows_first_rule:
                seed_generators(index)
            samples.append(self._file.validation[index])
        score = self._score_validation(samples)
        head, metrics = _metrics_of([score])
        loss = float(score.loss) if score.weight > 0 else 0
        return head, [torch.tensor([loss, score.weight], dtype=torch.float64, device="cpu"), metrics]


def _source_in(request: link.Head, tensors: list[torch.Tensor]) -> Source:
    return Source(
        bytes(link.memory_of(tensors[0])),
        request["name"],
        request["folder"],
        request["nodes"],
        request.get("keywords"),
    )


def _copy(pairs: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
    """Into the first of each pair. On a GPU, all of one dtype take one kernel."""
    for dtype in dict.fromkeys(target.dtype for target, _ in pairs):
        targets, sources = zip(*(pair for pair in pairs if pair[0].dtype == dtype), strict=True)
        torch._foreach_copy_(targets, sources)


def _note_rows(rows: list[torch.Tensor], gradient: torch.Tensor) -> None:
    if gradient.is_sparse:
        rows.append(gradient._indices()[0].clone())
    else:
        rows.append(torch.arange(len(gradient), device=gradient.device))


def _metrics_of(scores: list[Score]) -> tuple[link.Head, torch.Tensor]:
    metrics = mean_metrics(scores)
    return {"names": list(metrics)}, torch.tensor(list(metrics.values()), dtype=torch.float64, device="cpu")
