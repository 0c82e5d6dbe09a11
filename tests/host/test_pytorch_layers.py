"""What strategies see of a PyTorch model: its tables, its tensors' roles and its layers."""

import pytest
from gym import small_run
from hosted import printed, stepping

TASK = """
import torch
from torch import nn
from torch.nn import functional as F
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        {layers}
    def forward(self, tokens):
        return ({output}).square().mean()
MODEL = Net()
TRAIN_DATASET = VAL_DATASET = torch.tensor([[1, 2, 2], [2, 3, 4], [5, 5, 5], [5, 6, 6]])
"""
TIED = {
    "layers": "self.table, self.up, self.down = nn.Embedding(9, 4), nn.Linear(4, 8), nn.Linear(8, 4)",
    "output": "F.linear(self.down(self.up(self.table(tokens)).relu()), self.table.weight)",
}


def write(gym, layers, output, ending=""):
    (gym.folder / "task.py").write_text(TASK.format(layers=layers, output=output) + ending)
    return "task.py"


@pytest.mark.parametrize(
    ("layers", "output"),
    [
        ("self.table = nn.Embedding(10000, 4, sparse=True)", "self.table(tokens)"),
        ("self.table = nn.Parameter(torch.randn(10000, 4))", "F.embedding(tokens, self.table, sparse=True)"),
    ],
)
def test_only_the_touched_rows_of_a_sparse_table_are_sent(gym, layers, output):
    settings = {"strategy": "sparse-signsgd", "sharding": "contiguous", "steps": 1, "micro_batch": 1}
    run = gym.run(model=write(gym, layers, output), **settings)
    # The nodes touch rows 1 to 4, and 5 and 6. A row is its number and four values; a piece has its length.
    assert run["wire_bytes"] == (4 + 2) * (4 + 16) + 2 * 4


@pytest.mark.parametrize(
    ("model", "roles"),
    [
        (TIED, {"embedding": ["table.weight"], "hidden": ["up.weight", "down.weight"]}),
        (
            {
                "layers": "self.out, self.first = nn.Parameter(torch.ones(4, 9)), nn.Linear(3, 4)",
                "output": "self.first(tokens.float()) @ self.out + self.first.weight.square().sum()",
            },
            {"hidden": ["first.weight"], "head": ["out"]},
        ),
        (
            {
                "layers": "self.a, self.b, self.body = nn.Linear(4, 1), nn.Linear(4, 1), nn.Linear(3, 4)",
                "output": "self.a(hidden := self.body(tokens.float())) + self.b(hidden)",
            },
            {"hidden": ["body.weight"], "head": ["a.weight", "b.weight"]},
        ),
        (
            {
                "layers": "self.out, self.body = nn.Linear(4, 1).requires_grad_(False), nn.Linear(3, 4)",
                "output": "self.out(self.body(tokens.float()))",
            },
            {"hidden": ["body.weight"]},
        ),
        (
            {
                "layers": "self.body, self.out = nn.Linear(3, 4), nn.utils.spectral_norm(nn.Linear(4, 2))",
                "output": "self.out(self.body(tokens.float()))",
            },
            {"hidden": ["body.weight"], "head": ["out.weight_orig"]},
        ),
    ],
    ids=["tied", "bare matrix", "two heads", "frozen head", "computed head"],
)
def test_roles_follow_from_what_the_forward_pass_does(gym, model, roles):
    said = gym(*small_run(model=write(gym, **model), steps=1)).stderr
    assert gym.json("show", 1)["environment"]["roles"] == roles
    assert f"hidden: {', '.join(roles['hidden'])}" in said


def test_roles_can_be_overridden(gym):
    model = write(gym, **TIED, ending="ROLES = {'*.weight': 'head'}")
    # With no hidden matrix, Muon is its auxiliary AdamW.
    as_muon, as_adamw = (
        gym.run(model=model, strategy=f"local:optimizer={name}") for name in ("muon", "adamw")
    )
    assert as_muon["val_loss"] == pytest.approx(as_adamw["val_loss"])
    for roles, words in [("{'dwon.*': 'head'}", "matches no tensor"), ("{'up.*': 'top'}", "choose from")]:
        assert words in gym.refusal(*small_run(model=write(gym, **TIED, ending=f"ROLES = {roles}")))


@pytest.mark.parametrize("sandbox", [None, True])
def test_a_strategy_sees_the_models_own_layers(gym, sandbox):
    layers = """self.conv = nn.Conv3d(1, 2, 3, stride=2, bias=False)
        self.rest = nn.Sequential(nn.GELU(), nn.BatchNorm1d(2), nn.GroupNorm(1, 2), nn.LSTM(2, 2))
        self.block = nn.TransformerEncoderLayer(2, 1, 4)
        self.fixed, self.again = nn.Linear(2, 3).requires_grad_(False), self.conv
        self.own = type("Scaled", (nn.Linear,), {})(2, 2)
        self.scripted = torch.jit.script(nn.Linear(2, 2))
        self.normed = nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))"""
    body = """
    import copy, json
    model = self.copy = copy.deepcopy(self.model)
    model.load_state_dict(self.model.state_dict())
    print(json.dumps({
        "conv": [isinstance(model.conv, torch.nn.Conv3d), model.conv.stride, model.conv.bias],
        "shared": model.again is model.conv,
        "rest": [repr(layer)[:9] for layer in model.rest if type(layer).__module__.startswith("torch.nn")],
        "attention": isinstance(model.block.self_attn, torch.nn.MultiheadAttention),
        "fixed": [model.fixed.weight.shape, model.fixed.weight.requires_grad, model.normed.weight.shape],
        "own": [type(model).__name__, type(model.own).__name__, isinstance(model.own, torch.nn.Linear)],
    }))
    """
    model = write(gym, layers, "self.own.weight")
    run = gym.run(model=model, strategy=stepping(gym, body), steps=2, checkpoint_every=1, sandbox=sandbox)
    assert printed(gym, run) == {
        "conv": [True, [2, 2, 2], None],
        "shared": True,
        "rest": ["GELU(appr", "BatchNorm", "GroupNorm", "LSTM(2, 2"],
        "attention": True,
        "fixed": [[3, 2], False, [2, 2]],
        "own": ["Net", "Scaled", True],
    }
