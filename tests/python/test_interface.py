"""locogym.node() and locogym.codecs against the C++ interface."""

import dataclasses
import re
from pathlib import Path

import pytest
import torch
from gym import ROOT, SMALL_MODEL
from locogym import codecs, interface, options
from replaying import Case

HEADERS = ROOT / "harness/include/locogym"
PORTS = Path(__file__).with_name("ports.py")

# What Python has under another name, or in its own way.
OTHERWISE = {
    "Parameter": {"in": "in_"},
    "Node": {"comm": None, "state": None, "counter": None, "pending": None},  # torch.distributed; attributes
    "Random": {"mix": None},  # the hash behind it
    "TwoBit": {"Levels": None},  # text in place of an enumeration
    "Sign": {"Zeros": None},
    "TopK": {"ValueCodec": None},  # a function's type
}
ONLY_IN_PYTHON = {
    "Random": {"is_shared", "stream"},
    # What torch.distributed lacks of comm().
    "Node": {"all_gather_fold", "recv_until", "took_part", "wait_any", "wait_until"},
}


def declarations(text):
    """The public names of a class's body, or of a namespace's, each with its own body if it has one."""
    text = re.sub(r"//.*|#.*|\[\[\w+\]\]|\bpublic:", "", text)
    found, head, body, depth = {}, "", "", 0
    for character in text:
        depth += (character == "{") - (character == "}")
        if depth > 0 or character == "}":
            body += character
        else:
            head += character
        if "private:" in head:
            break
        if depth == 0 and character in ";}" and head.count("(") == head.count(")"):
            patterns = (r"(?:class|struct|using) (\w+)", r"^[^=]*?([~\w]+)\(", r"(\w+)\s*(?:=.*)?;?\s*$")
            if match := next(filter(None, (re.search(each, head) for each in patterns)), None):
                names = re.findall(r"(\w+),", head) if match.re.pattern == patterns[-1] else []
                found |= dict.fromkeys([*names, match[1]], body[1:-1] if "(" not in head else "")
            head = body = ""
    return found


def in_header(*names):
    texts = (
        re.search(r"namespace locogym \{(.*)\}", (HEADERS / name).read_text(), re.S)[1] for name in names
    )
    return {name: body for text in texts for name, body in declarations(text).items()}


def members_of(cls):
    fields = [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    return {name for name in (*dir(cls), *fields) if not name.startswith("_")}


def drift(name, body, cls):
    """The names that only one language has."""
    renamed = OTHERWISE.get(name, {})
    in_cpp = {renamed.get(each, each) for each in declarations(body)} - {None, name, f"~{name}"}
    return in_cpp ^ (members_of(cls) - ONLY_IN_PYTHON.get(name, set()))


def test_the_node_has_the_same_names_in_both_languages():
    declared = in_header("node.hpp", "random.hpp", "options.hpp")
    for name in ("Node", "Parameter", "Buffer", "Random"):
        assert drift(name, declared[name], getattr(interface, name)) == set(), name
    for name in ("Range", "SearchRange"):
        assert drift(name, declared[name], getattr(options, name)) == set(), name
    roles = re.search(r"enum class Role.*\{(.*)\}", (HEADERS / "role.hpp").read_text())[1]
    assert tuple(re.findall(r"\w+", roles)) == interface.Role.__args__


def test_and_so_have_the_codecs():
    declared = in_header(*(f"codecs/{file.name}" for file in (HEADERS / "codecs").iterdir()))
    own = {name for name, each in vars(codecs).items() if getattr(each, "__module__", "") == codecs.__name__}
    assert declared.keys() == {name for name in own if not name.startswith("_")}
    for name, body in declared.items():
        if isinstance(cls := getattr(codecs, name), type):
            assert drift(name, body, cls) == set(), name


def test_a_new_method_in_cpp_would_be_noticed():
    body = in_header("node.hpp")["Node"] + "[[nodiscard]] virtual double weather() const { return 0; }"
    assert drift("Node", body, interface.Node) == {"weather"}


SGD = "optimizer=sgd,optimizer.lr=0.1"


@pytest.mark.parametrize(
    ("method", "built_in"),
    [
        ("qsgd", f"qsgd:{SGD}"),
        ("topk", f"topk:{SGD}"),
        ("powersgd", f"powersgd:rank=2,{SGD}"),
        ("demo", "demo:lr=0.1,chunk=8,topk=3"),
    ],
)
def test_a_port_on_the_same_codecs_and_streams_gives_the_built_ins_result(gym, method, built_in):
    case = Case.random(nodes=3, steps=3)
    (expected, wire_bytes), (got, own_bytes) = (
        case.replay(gym, built_in),
        case.replay(gym, f"{PORTS}:method={method}"),
    )
    assert own_bytes == wire_bytes
    torch.testing.assert_close(got, expected, atol=2e-6, rtol=0)


def test_codecs_and_flat_tensors_give_the_same_bits_in_the_sandbox_and_across_a_checkpoint(gym):
    settings = {"strategy": f"{PORTS}:method=all", "model": f"{SMALL_MODEL},documents=4"}
    unbroken = gym.run(**settings)["weights_hash"]
    assert gym.run(sandbox=True, **settings)["weights_hash"] == unbroken
    gym.environment["FAIL_AT"] = "5"
    stopped = gym.run(checkpoint_every=2, status=1, **settings)
    del gym.environment["FAIL_AT"]
    assert gym.json("resume", stopped["id"])["weights_hash"] == unbroken


def test_what_the_node_says_of_the_model(gym):
    (gym.folder / "mine.py").write_text("""
import locogym
class Mine:
    def _init_node(self, model, rank, num_nodes): pass
    def zero_grad(self): locogym.node().zero_touched_gradients()
    def step(self):
        node = locogym.node()
        *_, table = node.parameters()
        print([(p.name, p.role, p.block, p.offset, p.row_sparse) for p in node.parameters()])
        print(node.touched_rows(table).tolist(), table.grad.sum().item(), len(node.dense_gradients()))
        node.flat_parameters().sub_(node.flat_gradients())
STRATEGY = Mine()
""")
    rows = [{"rows": [2, 0, 2], "values": [1.0] * 6}, {"rows": [1], "values": [1.0, 2.0]}]
    case = Case({"table": torch.zeros(3, 2), "w": torch.zeros(2, 2)}, [[{"table": each}] for each in rows])
    (weights,), _ = case.replay(gym, "mine.py", {"table": {"row_sparse": True}, "w": {"block": 3}})
    assert weights["table"].tolist() == [[-1, -1], [-1, -2], [-2, -2]]
    printed = gym("replay", "case.json").stderr
    assert "[('w', 'hidden', 3, 0, False), ('table', 'embedding', -1, 4, True)]" in printed
    assert "[0, 2] 6.0 4" in printed
    assert "[1] 3.0 4" in printed


def test_many_messages_decode_at_once():
    first, second = torch.tensor([1.0, -3.0, 2.0, 0.5]), torch.tensor([4.0, 1.0, 6.0, 0.5])
    codec, mean = codecs.TopK.per_tensor([4], 0.5), torch.ones(4)
    codec.decode_mean_of_all([codec.encode(first), codec.encode(second)], mean)
    assert mean.tolist() == [2, -1.5, 4, 0]
    for levels in ("centroid", "uniform"):
        one = codecs.TwoBit([3, 1], levels)
        both = one.repeated(2).encode(torch.cat([first, second]))
        assert torch.equal(both, torch.cat([one.encode(first), one.encode(second)]))


def test_signs_are_cut_into_slices_and_summed():
    codec, values = codecs.Sign("keep"), torch.tensor([1.0, -2, 3, 4, -5, 6, 7, 8, 0, -1])
    messages = codec.encode_slices(values, 8, 3)
    assert [message.tolist() for message in messages] == [[0b11101101], [0, 1], []]
    assert codec.sum_of_decoded([messages[1], codec.encode(torch.ones(2))], 2).tolist() == [1, 0]


def test_codecs_work_outside_a_run_and_refuse_what_does_not_fit():
    codec, decoded = codecs.TopK.per_tensor([4], 0.5), torch.zeros(4)
    message = codec.encode(torch.tensor([1.0, -3.0, 2.0, 0.5]))
    codec.add_decoded(message, decoded, 2)
    assert (len(message), decoded.tolist()) == (16, [0, -6, 4, 0])
    assert codecs.pack_bits(torch.tensor([1, 2, 3]), 2).tolist() == [0b111001]
    reader = codecs.MessageReader(codecs.join_bytes([torch.tensor([7], dtype=torch.uint8), decoded]))
    assert (reader.take(1).item(), reader.take(4, torch.float32).tolist()) == (7, decoded.tolist())
    for wrong in (torch.zeros(5), torch.zeros(2, 2), torch.zeros(4, dtype=torch.float64)):
        with pytest.raises(ValueError, match=r"a flat torch\.float32 tensor of 4 values"):
            codec.encode(wrong)
    with pytest.raises(RuntimeError):
        codec.add_decoded(message[:-1], decoded)
    with pytest.raises(RuntimeError, match="only in a run"):
        codecs.Qsgd(7, 128).encode(decoded)
