"""Gives the pretend device as much of sparse tensors as the gradient of an nn.Embedding needs."""

import torch

_ON_THE_CPU = torch.DispatchKeySet(torch.DispatchKey.SparseCPU)


def _add(dense, sparse, *, alpha=1):
    return dense.index_add_(0, sparse._indices()[0], sparse._values(), alpha=alpha)


def _as_on_the_cpu(name):
    """For the operators that only keep a tensor's books."""
    operator = getattr(torch.ops.aten, name).default
    return lambda *arguments, **keywords: operator.redispatch(_ON_THE_CPU, *arguments, **keywords)


# Kept where it outlives the file that imports this, which runs once for each device.
if hasattr(torch, "mock") and not hasattr(torch.mock, "sparse_kernels"):
    library = torch.mock.sparse_kernels = torch.library.Library("aten", "IMPL", "SparsePrivateUse1")
    library.impl("add_.Tensor", _add)
    for name in ("_sparse_coo_tensor_with_dims_and_tensors", "_indices", "_values"):
        library.impl(name, _as_on_the_cpu(name))
