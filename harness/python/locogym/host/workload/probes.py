"""Trial passes that show, before training, where a run could differ from plain PyTorch. They change the
model, so they belong in a process that is then thrown away.
"""

import contextlib
import math
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torch.utils.flop_counter import FlopCounterMode

from ...errors import UsageError
from .. import link
from .hidden_state import differing, digests, listed
from .roles import roles_by_use
from .scoring import Scorer, mean_figures
from .seeding import seed_generators
from .task_file import TaskFile
from .trial import in_fork

PROBED_SAMPLES = 256
_MOST_AT_ONCE = 16
_COUNTED_SAMPLES = 8
_ROUNDING = 1e-4


class Probes:
    def __init__(
        self, file: TaskFile, entries: list[link.Head], micro_batch: int, most_samples: int = _MOST_AT_ONCE
    ) -> None:
        """`most_samples` is for one pass, and for counting its arithmetic."""
        self._file, self._entries = file, entries
        self._score = Scorer(file)
        self._at_once = min(max(micro_batch, 2), most_samples)
        self._counted_samples = min(most_samples, _COUNTED_SAMPLES)
        self._takes_one_sample = micro_batch == 1
        # The tensors that are each node's own.
        self._start = [
            (e, self._file.tensor(e).detach().clone()) for e in self._entries if e["kind"] != "frozen"
        ]

    def _batches(self, dataset: Any, samples: int) -> Iterator[list[int]]:
        """Indices at random, so that a batch mixes the samples of all parts of the data."""
        chosen = at_random(dataset, samples)
        chosen *= 2 if len(chosen) == 1 else 1
        for start in range(0, len(chosen) - 1, self._at_once):
            batch = chosen[start : start + self._at_once]
            is_whole = not self._takes_one_sample or self._score.can_share_a_batch(
                [dataset[index] for index in batch]
            )
            yield batch if is_whole else batch[:1]

    def _begin(self, *, training: bool, seed: int = 0) -> None:
        seed_generators(seed)
        self._file.model.train(training)
        for entry, start in self._start:
            self._file.tensor(entry).detach().copy_(start)

    @torch.no_grad()
    def anchor(self, dataset: Any) -> int | None:
        """A sample that has a loss."""
        self._begin(training=False)
        for index in at_random(dataset, PROBED_SAMPLES):
            if math.isfinite(
                self._score([dataset[index]] * (1 if self._takes_one_sample else 2)).loss.item()
            ):
                return index
        return None

    def roles_and_tables(self) -> tuple[dict[int, str], set[int]]:
        """By id: the roles, and the matrices whose gradient is sparse."""
        model, training = self._file.model, self._file.training
        frozen = [p for p in model.parameters() if p.is_floating_point() and not p.requires_grad]
        self._begin(training=True)
        model.zero_grad()
        try:
            for parameter in frozen:  # so that the graph shows them too
                parameter.requires_grad = True
            loss = self._score(
                [training[index] for index in next(self._batches(training, self._at_once))]
            ).loss
            roles = roles_by_use(model, loss)
            torch.autograd.backward(loss)
        finally:
            for parameter in frozen:
                parameter.requires_grad = False
        tables = {
            id(m.weight)
            for m in model.modules()
            if isinstance(m, nn.Embedding | nn.EmbeddingBag) and m.sparse
        }
        for parameter in model.parameters():
            if parameter.grad is not None:
                is_table = parameter.grad.is_sparse and parameter.ndim == 2
                (tables.add if is_table else tables.discard)(id(parameter))
        model.zero_grad()
        return roles, tables

    def flops_a_sample(self) -> float:
        """Of the matrix products, convolutions and attention in a forward and backward pass."""
        training = self._file.training
        samples = [training[index] for index in at_random(training, self._counted_samples)]
        self._begin(training=True)
        # The counter does not know the CPU's fused attention and recurrent layers, but knows their parts.
        mkldnn: Any = torch.backends.mkldnn
        unfused = mkldnn.flags(enabled=False, allow_tf32=None)
        copies = 1 if self._takes_one_sample else 2  # few, as unfused attention takes much memory
        with sdpa_kernel(SDPBackend.MATH), unfused, FlopCounterMode(display=False) as counter:
            for sample in samples:
                torch.autograd.backward(self._score([sample] * copies).loss)
        self._file.model.zero_grad()
        return float(counter.get_total_flops()) / (len(samples) * copies)

    def _figures(self, dataset: Any, batch: list[int], *, training: bool, seed: int = 0) -> dict[str, float]:
        self._begin(training=training, seed=seed)
        with torch.set_grad_enabled(training):
            return self._score([dataset[index] for index in batch]).figures

    def state_warnings(self, nodes: int) -> list[str]:
        """Raises UsageError if a pass leaves state outside the state_dict that changes the next."""
        file = self._file
        kept = {f"MODEL.{name}" for entry, _ in self._start for name in (entry["name"], *entry["aliases"])}

        def state() -> dict[str, str]:
            return digests(file, without=kept, with_variables=True)

        def passes(seed: int, order: int) -> list[dict[str, float]]:
            splits = [(file.training, True), (file.validation, False)]
            batches = [
                (data, b, mode) for data, mode in splits for b in self._batches(data, 2 * self._at_once)
            ]
            return [
                self._figures(data, batch, training=mode, seed=seed) for data, batch, mode in batches[::order]
            ]

        def passes_if_possible() -> list[dict[str, float]]:
            with unless_it_fails([]):  # the same passes below then fail too, and say why
                return passes(seed=0, order=1)
            return []

        # The same passes in a fresh process, and in one that has served others, as another worker has.
        untouched, fresh = state(), in_fork(passes_if_possible)
        passes(seed=1, order=-1)
        rounds, states = [], []
        for _ in range(2):
            rounds.append(passes(seed=0, order=1))
            states.append(state())
        changing = differing(*states)
        remedy = (
            "Keep state in a persistent float32 or int64 buffer, and draw from the global generators of "
            "torch, numpy or random, which locogym seeds for each node and step."
        )
        if not any(
            _moved(*pair, rounding=1e-6) for later in rounds for pair in zip(fresh, later, strict=True)
        ):
            if not changing:
                return []
            return [
                f"in '{file.name}', each pass changes {listed(changing)}, which nodes would share and "
                f"checkpoints lack. If the loss ever depends on that, it will be wrong. {remedy}"
            ]
        changed = changing or differing(untouched, states[0])
        cause = f"passes change {listed(changed)}" if changed else "something escapes locogym's seeds"
        problem = f"in '{file.name}', a batch's loss depends on the passes before it: {cause}."
        if nodes > 1:
            raise UsageError(
                f"{problem} Nodes would share that state, and each process have its own. {remedy}"
            )
        return [f"{problem} Checkpoints lack that state. {remedy}"]

    def split_warnings(self, *, splits_training: bool) -> list[str]:
        """Of figures that depend on how samples are cut into batches. This shakes the weights."""
        file = self._file
        warnings = []
        normalises = any(isinstance(module, _BatchNorm) for module in file.model.modules())
        if splits_training and normalises:
            warnings.append(
                f"'{file.name}' has BatchNorm, which sees one micro-batch at a time, so --micro-batch "
                "changes the result. Leave it out to normalise over a node's whole batch."
            )
        self._shake_weights()
        dependent = self._split_dependent(file.validation, PROBED_SAMPLES, training=False)
        if dependent is None:
            warnings.append(
                f"'{file.name}' draws random numbers in evaluation, so its figures move a little with "
                "--batch and --micro-batch."
            )
        if splits_training and not dependent:
            dependent = self._split_dependent(file.training, PROBED_SAMPLES // 4, training=not normalises)
            if dependent is None:
                dependent = self._split_dependent(file.training, PROBED_SAMPLES // 4, training=False)
        if dependent:
            warnings.append(
                f"in '{file.name}', the {listed(dependent)} of a batch is not the mean of its samples', so "
                "it depends on how --batch and --micro-batch split them, and is not what one pass over all "
                "would give. Have forward return means, with a 'count' of the tokens or items that they "
                "are over."
            )
        return warnings

    @torch.no_grad()
    def _shake_weights(self) -> None:
        """At the start, all tokens may have the same loss, and then any weighing of them gives the same."""
        generator = torch.Generator().manual_seed(0)
        for parameter in self._file.model.parameters():
            if parameter.requires_grad and parameter.numel() > 0:
                scale = 0.5 / math.sqrt(parameter[0].numel()) if parameter.ndim > 1 else 0.1
                parameter.add_(torch.randn(parameter.shape, generator=generator), alpha=scale)
        for table in self._file.model.modules():
            if isinstance(table, nn.Embedding | nn.EmbeddingBag) and table.padding_idx is not None:
                table.weight[table.padding_idx] = 0  # training leaves it so
        self._start = [(e, start) for e, start in self._start if e["kind"] != "parameter"]

    @torch.no_grad()
    def _split_dependent(self, dataset: Any, probed: int, *, training: bool) -> list[str] | None:
        """The figures of a batch that its samples' own do not add up to. None if chance hides the answer."""
        dependent: dict[str, None] = {}
        for number, batch in enumerate(self._batches(dataset, probed)):
            samples = [dataset[index] for index in batch]
            whole = self._steady_figures([samples], training=training, seed=0)
            if number == 0 and _moved(whole, self._steady_figures([samples], training=training, seed=1), 0):
                return None
            try:
                parts = self._steady_figures([[sample] for sample in samples], training=training, seed=0)
            except (RuntimeError, ValueError, IndexError):  # a model need not take a batch of one
                parts = self._steady_figures([[sample] * 2 for sample in samples], training=training, seed=0)
            dependent |= dict.fromkeys(_moved(whole, parts))
        return sorted(dependent, key=lambda name: (name != "loss", name))

    def _steady_figures(self, parts: list[list[Any]], *, training: bool, seed: int) -> dict[str, float]:
        self._begin(training=training, seed=seed)
        for module in self._file.model.modules():
            if isinstance(module, _DropoutNd):
                module.eval()
        scores = [self._score(part) for part in parts]
        return mean_figures([score for score in scores if not math.isnan(score.loss.item())])


def at_random(dataset: Any, samples: int) -> list[int]:
    return random.Random(0).sample(range(len(dataset)), min(samples, len(dataset)))


def _moved(one: dict[str, float], other: dict[str, float], rounding: float = _ROUNDING) -> list[str]:
    names = one.keys() & other.keys()
    return [name for name in names if abs(one[name] - other[name]) > rounding * (abs(one[name]) + 0.01)]


@contextlib.contextmanager
def unless_it_fails(failures: list[str]) -> Iterator[None]:
    """If the model cannot run at all, the run itself says so best, at the step and line."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        failures.append(f"{type(error).__name__}: {error}".splitlines()[0])
