"""Makes one torch.distributed call a step on three nodes, and prints what each gave."""

import json

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

CALLS = []


def call(function):
    CALLS.append(function)


def own(rank, count=2, dtype=torch.float32):
    """[1, 2] on node 0, [11, 12] on node 1, [21, 22] on node 2."""
    return (10 * rank + torch.arange(1, count + 1)).to(dtype)


def blanks(*sizes):
    return [torch.zeros(size) for size in sizes]


def reduced(tensor, **how):
    dist.all_reduce(tensor, **how)
    return tensor


@call
def all_reduce(rank):
    return reduced(own(rank))


@call
def all_reduce_operations(rank):
    names = ["AVG", "MIN", "MAX", "PRODUCT"]
    return [reduced(own(rank, 1), op=getattr(ReduceOp, name)) for name in names]


@call
def all_reduce_bits(rank):
    return [reduced(own(rank, 1, torch.uint8), op=op) for op in (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)]


@call
def all_reduce_dtypes(rank):
    dtypes = [torch.float16, torch.bfloat16, torch.float64, torch.int8, torch.int64]
    return [reduced(own(rank, 1, dtype)) for dtype in dtypes]


@call
def all_reduce_complex(rank):
    return torch.view_as_real(reduced(torch.tensor([rank + 1j])))


@call
def all_reduce_transposed(rank):
    return reduced(own(rank, 4).view(2, 2).T)


@call
def all_reduce_empty_and_scalar(rank):
    return [reduced(torch.empty(0)), reduced(torch.tensor(rank))]


@call
def all_reduce_parameter(rank):
    return reduced(torch.nn.Parameter(own(rank)))


@call
def all_reduce_async(rank):
    tensor = own(rank)
    work = dist.all_reduce(tensor, async_op=True)
    dist.barrier()
    early = [tensor.clone(), work.is_completed()]
    tensor.zero_()
    work.wait()
    return [*early, tensor, work.is_completed()]


@call
def all_reduce_future(rank):
    future = dist.all_reduce(own(rank), async_op=True).get_future()
    return future.then(lambda done: done.value()[0] / 3).wait()


@call
def all_reduce_coalesced(rank):
    tensors = [own(rank, 1), own(rank, 2)]
    dist.all_reduce_coalesced(tensors)
    return tensors


@call
def coalescing_manager(rank):
    tensors = [own(rank, 1), own(rank, 2)]
    with dist._coalescing_manager():
        for tensor in tensors:
            dist.all_reduce(tensor)
    return tensors


@call
def functional(rank):
    from torch.distributed import _functional_collectives

    return _functional_collectives.all_reduce(own(rank), "sum", dist.group.WORLD) + 0


@call
def differentiable(rank):
    from torch.distributed.nn import functional

    return functional.all_reduce(own(rank))


@call
def group_method(rank):
    tensor = own(rank)
    dist.group.WORLD.allreduce([tensor]).wait()
    return tensor


@call
def broadcast(rank):
    dist.broadcast(tensor := own(rank), src=1)
    return tensor


@call
def reduce(rank):
    dist.reduce(tensor := own(rank), dst=2, op=ReduceOp.SUM)
    return tensor


@call
def all_gather(rank):
    dist.all_gather(outputs := blanks(2, 2, 2), own(rank))
    return outputs


@call
def all_gather_unequal(rank):
    dist.all_gather(outputs := blanks(0, 1, 2), own(rank, rank))
    return outputs


@call
def all_gather_into_tensor(rank):
    dist.all_gather_into_tensor(output := torch.zeros(3, 2), own(rank))
    return output


@call
def all_gather_coalesced(rank):
    dist.all_gather_coalesced(outputs := [blanks(1, 2) for _ in range(3)], [own(rank, 1), own(rank, 2)])
    return outputs[2]


@call
def gather(rank):
    dist.gather(own(rank), outputs := blanks(2, 2, 2) if rank == 1 else None, dst=1)
    return outputs


@call
def gather_single(rank):
    dist.gather_single(own(rank), output := torch.zeros(6) if rank == 1 else None, dst=1)
    return output


@call
def scatter(rank):
    dist.scatter(output := torch.zeros(2), list(own(2, 6).split(2)) if rank == 2 else None, src=2)
    return output


@call
def reduce_scatter(rank):
    dist.reduce_scatter(output := torch.zeros(1), list(own(rank, 3).split(1)))
    return output


@call
def reduce_scatter_unequal(rank):
    dist.reduce_scatter(output := torch.zeros(rank), list(own(rank, 3).split([0, 1, 2])))
    return output


@call
def reduce_scatter_tensor(rank):
    dist.reduce_scatter_tensor(output := torch.zeros(1), own(rank, 3), op=ReduceOp.MAX)
    return output


@call
def all_to_all(rank):
    dist.all_to_all(outputs := blanks(1, 1, 1), list(own(rank, 3).split(1)))
    return outputs


@call
def all_to_all_single(rank):
    dist.all_to_all_single(output := torch.zeros(3), own(rank, 3))
    return output


@call
def all_to_all_single_unequal(rank):
    dist.all_to_all_single(output := torch.zeros(3 * rank), own(rank, 3), [rank] * 3, [0, 1, 2])
    return output


@call
def barrier(rank):
    dist.barrier()
    dist.monitored_barrier()
    return dist.barrier(async_op=True).wait()


@call
def send_recv(rank):
    tensor = own(rank)
    if rank == 0:
        dist.send(tensor, dst=2, tag=7)
    elif rank == 2:
        dist.recv(tensor, src=0, tag=7)
    return tensor


@call
def recv_any_source(rank):
    if rank > 0:
        return dist.send(own(rank), dst=0)
    return [[dist.recv(tensor), tensor] for tensor in blanks(2, 2)]


@call
def isend_irecv(rank):
    works = [dist.irecv(tensor := torch.zeros(2), (rank - 1) % 3), dist.isend(own(rank), (rank + 1) % 3)]
    for work in works:
        work.wait()
    return tensor


@call
def batch_isend_irecv(rank):
    tensor = torch.zeros(2)
    pair = [dist.P2POp(dist.isend, own(rank), (rank + 1) % 3), dist.P2POp(dist.irecv, tensor, (rank - 1) % 3)]
    for work in dist.batch_isend_irecv(pair):
        work.wait()
    return tensor


@call
def broadcast_object_list(rank):
    dist.broadcast_object_list(objects := [{"from": rank}], src=1)
    return objects


@call
def all_gather_object(rank):
    dist.all_gather_object(objects := [None] * 3, "x" * (rank + 2))
    return objects


@call
def gather_object(rank):
    dist.gather_object("x" * (rank + 2), objects := [None] * 3 if rank == 0 else None, dst=0)
    return objects


@call
def scatter_object_list(rank):
    dist.scatter_object_list(objects := [None], ["xx", "xxx", "xxxx"] if rank == 0 else None, src=0)
    return objects


@call
def send_object_list(rank):
    objects = [{"from": rank}]
    if rank == 1:
        dist.send_object_list(objects, dst=0)
    elif rank == 0:
        dist.recv_object_list(objects, src=1)
    return objects


@call
def gloo_subgroup(rank):
    group = dist.new_group([0, 2], backend="gloo")
    return reduced(own(rank), group=group) if rank != 1 else dist.get_rank(group)


@call
def nccl_subgroup(rank):
    group, tensor = dist.new_group([1, 2], backend="nccl"), own(rank)
    if rank != 0:
        dist.broadcast(tensor, src=2, group=group)
    return [tensor, dist.get_rank(group), dist.get_world_size(group)]


@call
def subgroup_send(rank):
    group, tensor = dist.new_group([1, 2]), own(rank)
    if rank == 2:
        dist.send(tensor, dst=1, group=group)
    return [dist.recv(tensor, group=group), tensor] if rank == 1 else None


@call
def new_subgroups(rank):
    group, _ = dist.new_subgroups_by_enumeration([[0], [1, 2]])
    return [reduced(own(rank), group=group), dist.get_process_group_ranks(group)]


@call
def setting_up_again(rank):
    dist.init_process_group("nccl")
    dist.destroy_process_group(dist.new_group())
    return [dist.is_initialized(), dist.get_rank(), dist.get_world_size(), reduced(own(rank, 1))]


class EveryCall:
    def _init_node(self, model, rank, num_nodes):
        self.rank = rank
        self.calls = list(CALLS)

    def zero_grad(self):
        pass

    def step(self):
        function = self.calls.pop(0)
        print(json.dumps({function.__name__: function(self.rank)}, default=torch.Tensor.tolist))


STRATEGY = EveryCall()
