"""Each tensor's role, for methods such as Muon that treat embeddings, hidden matrices and heads apart."""

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from ...errors import UsageError
from .. import link
from .task_file import TaskFile

ROLES = ("embedding", "hidden", "head", "vector")

# Of the nodes of autograd's graph, by name.
_PRODUCT = re.compile(r"(Mm|Addmm|Bmm|Baddbmm|Mv|Addmv|Linear|Trilinear|\w*Convolution|\w*Rnn\w*)Backward")
_LOOKUP = re.compile(r"(Embedding|EmbeddingBag|Index|IndexSelect)Backward")


def roles_by_type(model: nn.Module) -> dict[int, str]:
    """By id: embedding layers, and the last linear one as the head."""
    linear = [module.weight for module in model.modules() if isinstance(module, nn.Linear)]
    tables = [m.weight for m in model.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
    return {id(weight): "head" for weight in linear[-1:]} | {id(weight): "embedding" for weight in tables}


def roles_by_use(model: nn.Module, loss: torch.Tensor) -> dict[int, str]:
    """By id, from the graph of `loss`. A matrix whose rows are looked up is an embedding. One whose product
    reaches no other product is a head.
    """
    roles = {key: role for key, role in roles_by_type(model).items() if role == "embedding"}
    uses = {}
    for node in _upstream([loss.grad_fn]):
        if _LOOKUP.match(node.name()):
            roles |= {id(table): "embedding" for table in _matrices_behind(node.next_functions[0][0])}
        elif _PRODUCT.match(node.name()):
            uses[node] = [matrix for operand in _operands(node) for matrix in _matrices_behind(operand)]
    feeding = set(_upstream(operand for node in uses for operand in _operands(node)))
    last = [matrices for node, matrices in uses.items() if node not in feeding]
    heads = {id(matrix) for matrices in last for matrix in matrices}
    heads -= {id(matrix) for node in feeding & uses.keys() for matrix in uses[node]}
    if not all(last):  # the output's weight is computed, as under spectral_norm, or it is of two activations
        linear = [module for module in model.modules() if isinstance(module, nn.Linear)]
        heads |= {id(weight) for module in linear[-1:] for weight in module.parameters() if weight.ndim >= 2}
    return dict.fromkeys(heads, "head") | roles


def _operands(node: Any) -> list[Any]:
    return [operand for operand, _ in node.next_functions if operand is not None]


def _upstream(starts: Iterable[Any]) -> Iterator[Any]:
    seen = set()
    stack = [start for start in starts if start is not None]
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            yield node
            stack += _operands(node)


def _matrices_behind(operand: Any) -> list[torch.Tensor]:
    """The weights that an operand is made of by views and scaling; none if it is an activation."""
    matrices: list[torch.Tensor] = []
    for node in _upstream([operand]):
        if _PRODUCT.match(node.name()) or _LOOKUP.match(node.name()):
            return []
        if isinstance(weight := getattr(node, "variable", None), nn.Parameter) and weight.ndim >= 2:
            matrices.append(weight)
    return matrices


def assign_roles(file: TaskFile, entries: list[link.Head], found: Mapping[int, str]) -> None:
    """Gives each entry its role: by the file's ROLES, else as found, else by its axes."""
    for entry in entries:
        entry["role"] = found.get(id(file.tensor(entry)), "hidden" if len(entry["shape"]) >= 2 else "vector")
    overrides = file.task.roles
    if not isinstance(overrides, Mapping):
        raise UsageError(f"in '{file.name}', ROLES must be a dict such as {{'output.weight': 'head'}}")
    for pattern, role in overrides.items():
        if role not in ROLES:
            raise UsageError(
                f"in '{file.name}', ROLES has {role!r} for {pattern!r}; choose from {', '.join(ROLES)}"
            )
        matches = [
            e for e in entries if any(fnmatchcase(name, str(pattern)) for name in (e["name"], *e["aliases"]))
        ]
        if not matches:
            raise UsageError(
                f"in '{file.name}', ROLES has {pattern!r}, which matches no tensor; "
                f"write a name such as {entries[0]['name']!r}, or a pattern with *"
            )
        for entry in matches:
            entry["role"] = role
