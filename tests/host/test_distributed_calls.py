"""Each torch.distributed call's result on three nodes, and its bytes by the table in docs/accounting.md."""

import pickle

import pytest
from gym import Gym
from hosted import STRATEGIES, printed


def everywhere(value):
    return [value] * 3


# PyTorch sends an object's length as an int64, and pads pickles to the longest.
NOTE = len(pickle.dumps({"from": 1}))
WORD = len(pickle.dumps("xxxx"))
WORDS = ["xx", "xxx", "xxxx"]
EACH = [[1, 2], [11, 12], [21, 22]]
SUM = [33, 36]

EXPECTED = {
    "all_reduce": (everywhere(SUM), 4 * 8),
    "all_reduce_operations": (everywhere([[11], [1], [21], [231]]), 4 * 4 * 4),
    "all_reduce_bits": (everywhere([[1 & 11 & 21], [1 | 11 | 21], [1 ^ 11 ^ 21]]), 3 * 4),
    "all_reduce_dtypes": (everywhere([[33]] * 5), 4 * (2 + 2 + 8 + 1 + 8)),
    "all_reduce_complex": (everywhere([[3, 3]]), 4 * 8),
    "all_reduce_transposed": (everywhere([[33, 39], [36, 42]]), 4 * 16),
    "all_reduce_empty_and_scalar": (everywhere([[], 3]), 4 * 8),
    "all_reduce_parameter": (everywhere(SUM), 4 * 8),
    "all_reduce_async": ([[own, False, SUM, True] for own in EACH], 4 * 8),
    "all_reduce_future": (everywhere([11, 12]), 4 * 8),
    "all_reduce_coalesced": (everywhere([[33], SUM]), 4 * 12),
    "coalescing_manager": (everywhere([[33], SUM]), 4 * 12),
    "functional": (everywhere(SUM), 4 * 8),
    "differentiable": (everywhere(SUM), 4 * 8),
    "group_method": (everywhere(SUM), 4 * 8),
    "broadcast": (everywhere([11, 12]), 2 * 8),
    "reduce": ([[1, 2], [11, 12], SUM], 2 * 8),
    "all_gather": (everywhere(EACH), 2 * 3 * 8),
    "all_gather_unequal": (everywhere([[], [11], [21, 22]]), 2 * (4 + 8 + 12)),
    "all_gather_into_tensor": (everywhere(EACH), 2 * 3 * 8),
    "all_gather_coalesced": (everywhere([[21], [21, 22]]), 2 * 3 * 12),
    "gather": ([None, EACH, None], 2 * 8),
    "gather_single": ([None, [1, 2, 11, 12, 21, 22], None], 2 * 8),
    "scatter": ([[21, 22], [23, 24], [25, 26]], 2 * 8),
    "reduce_scatter": ([[33], [36], [39]], 2 * 12),
    "reduce_scatter_unequal": ([[], [33], [36, 39]], 2 * 12),
    "reduce_scatter_tensor": ([[21], [22], [23]], 2 * 12),
    "all_to_all": ([[[1], [11], [21]], [[2], [12], [22]], [[3], [13], [23]]], 6 * 4),
    "all_to_all_single": ([[1, 11, 21], [2, 12, 22], [3, 13, 23]], 6 * 4),
    "all_to_all_single_unequal": ([[], [1, 11, 21], [2, 3, 12, 13, 22, 23]], 2 * 4 + 2 * 8),
    "barrier": (everywhere(True), 0),
    "send_recv": ([[1, 2], [11, 12], [1, 2]], 8),
    "recv_any_source": ([[[1, [11, 12]], [2, [21, 22]]], None, None], 2 * 8),
    "isend_irecv": ([[21, 22], [1, 2], [11, 12]], 3 * 8),
    "batch_isend_irecv": ([[21, 22], [1, 2], [11, 12]], 3 * 8),
    "broadcast_object_list": (everywhere([{"from": 1}]), 2 * (8 + NOTE)),
    "all_gather_object": (everywhere(WORDS), 2 * 3 * (8 + WORD)),
    "gather_object": ([WORDS, None, None], 2 * 3 * 8 + 2 * WORD),
    "scatter_object_list": ([[word] for word in WORDS], 2 * (8 + WORD + 8)),
    "send_object_list": ([[{"from": 1}], [{"from": 1}], [{"from": 2}]], 8 + NOTE),
    "gloo_subgroup": ([[22, 24], -1, [22, 24]], 2 * 8),
    "nccl_subgroup": ([[[1, 2], -1, -1], [[21, 22], 0, 2], [[21, 22], 1, 2]], 8),
    "subgroup_send": ([None, [2, [21, 22]], None], 8),
    "new_subgroups": ([[[1, 2], [0]], [[32, 34], [1, 2]], [[32, 34], [1, 2]]], 2 * 8),
    "setting_up_again": ([[True, rank, 3, [33]] for rank in range(3)], 4 * 4),
}


@pytest.fixture(scope="module", params=["auto", "process"])
def observed(tmp_path_factory, request):
    gym = Gym(tmp_path_factory.mktemp("calls"))
    run = gym.run(strategy=STRATEGIES / "every_call.py", nodes=3, steps=len(EXPECTED), hosting=request.param)
    nodes = [printed(gym, run, node) for node in range(3)]
    totals = [0, *(total for (total,) in gym.query("SELECT wire_bytes FROM steps ORDER BY step"))]
    return {
        name: ([node[name] for node in nodes], totals[step + 1] - totals[step])
        for step, name in enumerate(nodes[0])
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_result_and_bytes(observed, name):
    assert observed[name] == EXPECTED[name]
