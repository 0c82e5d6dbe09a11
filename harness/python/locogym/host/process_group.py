"""torch.distributed on the node's communicator. Every group is metered, whatever backend was asked for."""

import functools
import inspect
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import HashStore
from torch.distributed import distributed_c10d

from ..errors import UsageError
from . import line
from .calls import Call, Group, Work, issue

# PyTorch's own tables of groups have no public interface.
_c10d: Any = distributed_c10d
_ProcessGroup: Any = dist.ProcessGroup

# Code that asks is choosing between what works on a CPU and what needs NCCL.
_BACKEND = "gloo"

_REDUCTIONS = {
    "SUM": "sum",
    "AVG": "mean",
    "MIN": "min",
    "MAX": "max",
    "PRODUCT": "product",
    "BAND": "bit_and",
    "BOR": "bit_or",
    "BXOR": "bit_xor",
}

Tensors = Tensor | Sequence[Tensor]


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _inner_list(lists: Sequence[Any]) -> list[Tensor]:
    """torch.distributed wraps a list of tensors in another list; a direct caller may not."""
    return list(lists[0] if lists and not isinstance(lists[0], Tensor) else lists)


def _reduction(options: Any) -> str:
    wanted = getattr(options, "reduceOp", options)
    name = "SUM" if wanted is None else getattr(wanted, "op", wanted).name
    if name not in _REDUCTIONS:
        raise ValueError(f"ReduceOp.{name} is not supported; choose from {', '.join(_REDUCTIONS)}")
    return _REDUCTIONS[name]


def _root(options: Any) -> int:
    return operator.index(getattr(options, "rootRank", options or 0))


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


class MeteredGroup(_ProcessGroup):  # type: ignore[misc]
    """Its methods are those that torch.distributed calls, some under the names of older versions too."""

    supports_coalescing = False
    supports_splitting = False

    def __init__(self, group: Group, node: int, name: str) -> None:
        # A server ranks after the members.
        super().__init__(group.members.index(node) if node in group.members else node, len(group.members))
        self.group = group
        self._name = name

    def __deepcopy__(self, memo: object) -> "MeteredGroup":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return group_of, tuple(self.group)

    @property
    def group_name(self) -> str:
        return self._name

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: object) -> "MeteredGroup":
        return self

    def getBackendName(self) -> str:
        return _BACKEND

    def getGroupName(self) -> str:
        return self._name

    def allreduce(self, tensors: Tensors, opts: Any = None, op: Any = None) -> Work:
        reduce = _reduction(opts if op is None else op)
        return Work.of_all(
            [issue("all_reduce", self.group, [t], [t], reduce=reduce) for t in _listed(tensors)]
        )

    def allreduce_coalesced(self, tensors: Sequence[Tensor], opts: Any = None) -> Work:
        return issue("all_reduce", self.group, [_joined(tensors)], tensors, reduce=_reduction(opts))

    def broadcast(self, tensors: Tensors, opts: Any = None, root: int | None = None) -> Work:
        source = _root(opts if root is None else root)
        (tensor,) = _listed(tensors)
        if source == self.rank():
            return issue("broadcast", self.group, [tensor], [], peer=source)
        return issue("broadcast", self.group, [], [tensor], peer=source)

    def reduce(self, tensors: Tensors, opts: Any = None, op: Any = None) -> Work:
        root = _root(opts)
        reduce = _reduction(opts if hasattr(opts, "reduceOp") else op)
        outputs = _listed(tensors) if root == self.rank() else []
        return issue("reduce", self.group, _listed(tensors), outputs, reduce=reduce, peer=root)

    def allgather(self, output_lists: Sequence[Any], inputs: Tensors, opts: Any = None) -> Work:
        outputs = self._one_for_each_member(_inner_list(output_lists))
        is_equal = len({output.numel() for output in outputs}) == 1
        return issue("all_gather" if is_equal else "all_gather_unequal", self.group, _listed(inputs), outputs)

    def allgather_coalesced(
        self, output_lists: Sequence[Any], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        outputs = [output for by_member in output_lists for output in by_member]
        return issue("all_gather", self.group, [_joined(inputs)], outputs)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return issue("all_gather", self.group, [tensor], [output])

    def all_gather_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        return Work.of_all([self.all_gather_single(*pair) for pair in zip(outputs, inputs, strict=True)])

    def gather(self, output_lists: Sequence[Any], inputs: Tensors, opts: Any = None) -> Work:
        root = _root(opts)
        outputs = self._one_for_each_member(_inner_list(output_lists)) if root == self.rank() else []
        return issue("gather", self.group, _listed(inputs), outputs, peer=root)

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        root = _root(opts)
        return issue("gather", self.group, [tensor], [output] if root == self.rank() else [], peer=root)

    def scatter(self, outputs: Tensors, input_lists: Sequence[Any], opts: Any = None) -> Work:
        root = _root(opts)
        pieces = self._one_for_each_member(_inner_list(input_lists)) if root == self.rank() else []
        if len(sizes := {piece.numel() for piece in pieces}) > 1:
            raise ValueError(f"scatter needs pieces of one size, not {sorted(sizes)}; use all_to_all or send")
        return issue("scatter", self.group, [_joined(pieces)] if pieces else [], _listed(outputs), peer=root)

    def reduce_scatter(self, outputs: Tensors, input_lists: Sequence[Any], opts: Any = None) -> Work:
        (output,) = _listed(outputs)
        pieces = self._one_for_each_member(_inner_list(input_lists))
        if len({piece.numel() for piece in pieces}) == 1:
            return self.reduce_scatter_single(output, _joined(pieces), opts)
        works = []
        for root, piece in enumerate(pieces):
            wanted = [output] if root == self.rank() else []
            works.append(issue("reduce", self.group, [piece], wanted, reduce=_reduction(opts), peer=root))
        return Work.of_all(works)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return issue("reduce_scatter", self.group, [tensor], [output], reduce=_reduction(opts))

    def reduce_scatter_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        return Work.of_all(
            [self.reduce_scatter_single(*pair, opts) for pair in zip(outputs, inputs, strict=True)]
        )

    def alltoall(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None) -> Work:
        return issue("all_to_all", self.group, inputs, self._one_for_each_member(list(outputs)))

    def all_to_all_single(
        self,
        output: Tensor,
        tensor: Tensor,
        output_sizes: Sequence[int],
        input_sizes: Sequence[int],
        opts: Any = None,
    ) -> Work:
        return self.alltoall(self._cut(output, output_sizes), self._cut(tensor, input_sizes))

    def barrier(self, opts: Any = None, timeout: object = None) -> Work:
        """As in gloo, the group's earlier futures are complete once it is."""
        earlier = [
            call for call in line.current.promised if isinstance(call, Call) and call.group == self.group
        ]
        return Work([*earlier, *issue("barrier", self.group, [], []).calls], [])

    def monitored_barrier(self, timeout: object = None, wait_all_ranks: bool = False) -> None:
        self.barrier().wait()

    def send(self, tensors: Tensors, destination: int, tag: int = 0) -> Work:
        return issue("send", self.group, _listed(tensors), [], peer=destination, tag=tag)

    def recv(self, tensors: Tensors, source: int, tag: int = 0) -> Work:
        return issue("recv", self.group, [], _listed(tensors), peer=source, tag=tag)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self.recv(tensors, -1, tag)

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def _one_for_each_member(self, tensors: list[Tensor]) -> list[Tensor]:
        if len(tensors) != self.size():
            raise ValueError(
                f"the list holds {len(tensors)} tensors, but the group has {self.size()} members"
            )
        return tensors

    def _cut(self, tensor: Tensor, sizes: Sequence[int]) -> Sequence[Tensor]:
        if len(sizes) == 0 and len(tensor) % self.size() != 0:
            raise ValueError(f"a first axis of {len(tensor)} does not cut into {self.size()} equal parts")
        rows = [int(size) for size in sizes] or [len(tensor) // self.size()] * self.size()
        return tensor.detach().split_with_sizes(rows)


class World(_c10d._World):  # type: ignore[misc]
    """torch.distributed's tables for one of an interpreter's nodes. The base class keeps them in globals."""

    pg_map = pg_names = pg_group_ranks = pg_backend_config = pg_to_tag = tags_to_pg = None
    group_count = 0

    def __init__(self) -> None:
        super().__init__()
        for table in ("pg_map", "pg_names", "pg_group_ranks", "pg_backend_config", "pg_to_tag", "tags_to_pg"):
            setattr(self, table, {})

    def move_in(self) -> None:
        _c10d._world = self


_names = itertools.count()  # PyTorch finds groups by name, in one table for the process


def _register(identity: Group, node: int) -> MeteredGroup:
    world = _c10d._world
    name = str(next(_names))
    world.group_count += 1
    group = line.current.groups[identity] = MeteredGroup(identity, node, name)
    world.pg_map[group] = (_BACKEND, HashStore())
    world.pg_names[group] = name
    world.pg_backend_config[group] = f"cpu:{_BACKEND}"
    world.pg_group_ranks[group] = {member: rank for rank, member in enumerate(identity.members)}
    world.pg_to_tag[group] = f"ptd:{name}"
    for tag in ("", f"ptd:{name}"):
        world.tags_to_pg.setdefault(tag, []).append(group)
    _c10d._register_process_group(name, group)
    return group


def group_of(members: Sequence[int], context: int = 0) -> object:
    identity = Group(tuple(members), context)
    if identity not in line.current.groups and dist.get_rank() not in members:
        return dist.GroupMember.NON_GROUP_MEMBER
    return (
        line.current.groups[identity]
        if identity in line.current.groups
        else _register(identity, dist.get_rank())
    )


def _new_group(
    ranks: Sequence[int] | None = None, *_: object, sort_ranks: bool = True, **__: object
) -> object:
    nodes = dist.get_world_size()
    members = list(range(nodes)) if ranks is None else [operator.index(rank) for rank in ranks]
    if len(set(members)) != len(members) or not all(0 <= member < nodes for member in members):
        raise ValueError(f"new_group needs distinct ranks from 0 to {nodes - 1}, not {members}")
    ordered = tuple(sorted(members) if sort_ranks else members)
    line.current.groups_made[ordered] += 1  # by others too, for a returning member to learn from them
    return group_of(ordered, line.current.groups_made[ordered] - 1)


def _already_done(*_: object, **__: object) -> None:
    """The harness sets up and tears down every group."""


def _refuse_wrapper(wrapper: object, *_: object, **__: object) -> NoReturn:
    raise UsageError(
        f"{type(wrapper).__name__} works inside the forward and backward pass, which the harness runs and a "
        "strategy does not. To the same effect, begin step() with:\n"
        "    for parameter in model.parameters():\n"
        "        torch.distributed.all_reduce(parameter.grad, op=torch.distributed.ReduceOp.AVG)"
    )


def _gather_among_survivors(name: str, parameter: str) -> None:
    """On the live clock, the list of outputs ends up with a tensor for each member that took part."""
    usual = getattr(dist, name)
    signature = inspect.signature(usual)

    @functools.wraps(usual)
    def gather(*args: Any, **kwargs: Any) -> Any:
        if not line.current.is_live:
            return usual(*args, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        rows = given.get(parameter)
        # Views stand for one tensor, whose shape is fixed.
        if not isinstance(rows, list) or not rows or any(row._base is not None for row in rows):
            return usual(**given)
        # The list may be one that an earlier call has shortened.
        rows += [
            torch.empty_like(rows[0]) for _ in range(dist.get_world_size(given.get("group")) - len(rows))
        ]
        work = usual(**given | {"async_op": True})
        if work is not None:
            work.calls[0].rows = rows
        if work is None or given.get("async_op"):
            return work
        work.wait()
        return None

    setattr(dist, name, gather)


@functools.cache
def _install() -> None:
    _gather_among_survivors("all_gather", "tensor_list")
    _gather_among_survivors("gather", "gather_list")
    torch.nn.parallel.DistributedDataParallel.__init__ = _refuse_wrapper  # type: ignore[assignment,method-assign]
    _c10d._new_group_with_tag = _new_group
    for module in (dist, _c10d):
        for name in ("init_process_group", "destroy_process_group"):
            setattr(module, name, _already_done)


def join(node: int, nodes: int) -> None:
    _install()
    world = Group(tuple(range(nodes)), 0)
    line.current.groups_made[world.members] = 1
    _c10d._update_default_pg(_register(world, node))
