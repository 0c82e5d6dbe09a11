"""Answers the harness's requests for a file's survey, and for passes over its data."""

import hashlib
import pickle
from functools import partial
from types import ModuleType
from typing import Any

import torch

from .. import link
from ..answering import Answer
from .building import model_keywords
from .hidden_state import differing, listed
from .scoring import Score, Scorer, mean_figures
from .seeding import Marks, Seeding, seed_generators
from .survey import SAMPLES, Plan, state_of, survey
from .task_file import Source, TaskFile


class TaskWorker:
    module: ModuleType | None = None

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
                return self._load(_source_in(request, tensors), plan, request["seed"]), []
            case "start_weights":
                return {}, [self._file.tensor(entry) for entry in self._file.entries()]
            case "attach":
                self._attach(request["model"])
            case "frozen":
                self._take_frozen(tensors[0])
            case "labels":
                return {}, [torch.tensor(self._file.labels(), dtype=torch.int64)]
            case "train":
                return self._train(tensors[0].tolist(), request["seed"], request["micro_batch"])
            case "validate":
                return self._validate(tensors[0].tolist())
        return {}, []

    def _load(self, source: Source, plan: Plan, seed: int | None) -> link.Head:
        self._file = file = TaskFile(source, plan.seeding if seed is None else Seeding(seed))
        self._plan, self.module = plan, file.module
        state = state_of(file)
        self._score_training, self._score_validation = (
            Scorer(file, counts=not plan.follows_first_rule, anchor=None if index is None else data[index])
            for data, index in zip((file.training, file.validation), plan.anchors, strict=True)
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
        """Parameters and gradients become views of the region. Buffers are copied: a model may rebind one."""
        region = link.Region()
        self._buffers = [(entry, region.value(entry)) for entry in entries if entry["gradient"] is None]
        self._gradients = []
        self._touched: list[list[torch.Tensor]] = []  # for each row-sparse table, the rows of each pass
        for entry in entries:
            if (gradient := region.gradient(entry)) is not None:
                parameter: Any = self._file.tensor(entry)
                parameter.data = region.value(entry)
                self._gradients.append((parameter, gradient))
                if entry["kind"] == "row_sparse":
                    self._touched.append([])
                    parameter.register_hook(partial(_note_rows, self._touched[-1]))

    def _take_frozen(self, flat: torch.Tensor) -> None:
        frozen = [self._file.tensor(entry) for entry in self._file.entries() if entry["kind"] == "frozen"]
        for tensor, values in zip(frozen, flat.split_with_sizes([t.numel() for t in frozen]), strict=True):
            tensor.copy_(values.view(tensor.shape))

    def _begin_pass(self, *, training: bool) -> None:
        self._file.model.train(training)
        for entry, shared in self._buffers:
            self._file.tensor(entry).detach().copy_(shared)

    def _train(self, indices: list[int], seed: int, micro_batch: int) -> Answer:
        seed_generators(seed)
        self._begin_pass(training=True)
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        for rows in self._touched:
            rows[:] = [torch.empty(0, dtype=torch.int64)]
        gradients = [gradient for _, gradient in self._gradients]
        scores = self._score_training.add_gradients(self._file.training, indices, micro_batch, gradients)
        for parameter, gradient in self._gradients:
            if parameter.grad is not gradient:
                raise RuntimeError("the model replaced a parameter's .grad; leave gradients to the strategy")
        for entry, shared in self._buffers:
            shared.copy_(self._file.tensor(entry).detach())
        total = sum(score.weight for score in scores)
        terms = [score.loss * (score.weight / total) for score in scores if score.weight > 0]
        head, metrics = _metrics_of(scores)
        loss = sum(terms, torch.zeros(())) if terms else torch.empty(0)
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
        return head, [torch.tensor([loss, score.weight], dtype=torch.float64), metrics]


def _source_in(request: link.Head, tensors: list[torch.Tensor]) -> Source:
    return Source(
        bytes(link.memory_of(tensors[0])),
        request["name"],
        request["folder"],
        request["nodes"],
        request.get("keywords"),
    )


def _note_rows(rows: list[torch.Tensor], gradient: torch.Tensor) -> None:
    rows.append(gradient._indices()[0].clone() if gradient.is_sparse else torch.arange(len(gradient)))


def _metrics_of(scores: list[Score]) -> tuple[link.Head, torch.Tensor]:
    metrics = {name: value for name, value in mean_figures(scores).items() if name != "loss"}
    return {"names": list(metrics)}, torch.tensor(list(metrics.values()), dtype=torch.float64)
