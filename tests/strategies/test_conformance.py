"""The recorded cases, and what `replay` makes of a wrong or malformed one."""

import json

import pytest
from gym import CASES


@pytest.mark.parametrize("case", sorted(CASES.glob("*.json")), ids=lambda path: path.stem)
def test_case_passes(gym, case):
    expected = json.loads(case.read_text())["expected"]
    result = gym.json("replay", case)
    if (most_bytes := expected.get("max_wire_bytes", expected.get("wire_bytes"))) is not None:
        assert result["wire_bytes"] <= most_bytes
    for got, wanted in zip(result["parameters"], expected["parameters"], strict=True):
        assert got == {k: pytest.approx(v, abs=expected["tolerance"]) for k, v in wanted.items()}


def altered(gym, change):
    case = json.loads((CASES / "diloco.json").read_text())
    change(case)
    (gym.folder / "case.json").write_text(json.dumps(case))
    return "case.json"


def test_a_mismatch_exits_1_and_names_the_tensor(gym):
    case = altered(gym, lambda case: case["expected"]["parameters"][2]["conv"].__setitem__(5, 9))
    assert "tensor 'conv' on node 2: element 5" in gym("replay", case, status=1).stderr
    case = altered(gym, lambda case: case["expected"].update(wire_bytes=1))
    assert "wire_bytes is 6144, but 1 was expected" in gym("replay", case, status=1).stderr


def test_strategy_flag_replaces_the_options_too(gym):
    assert gym.json("replay", CASES / "diloco.json", "--strategy", "local", status=1)["wire_bytes"] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda case: case.update(nodes=4), "gradients[0] has 3 entries"),
        (lambda case: case.pop("steps"), "steps is missing"),
        (lambda case: case.update(expcted={}), "Did you mean 'expected'"),
        (lambda case: case["parameters"][0]["values"].pop(), "parameters[0].values has 47 values"),
        (lambda case: case["gradients"][1][2].update(conf=[]), "gradients[1][2] has the unknown key 'conf'"),
        (lambda case: case["options"].update(h=3), "no option 'h'"),
    ],
)
def test_a_malformed_case_is_refused(gym, change, message):
    assert message in gym.refusal("replay", altered(gym, change))


def test_a_json_file_stacks_modules_like_the_compiled_strategy(gym):
    stack = {"max_norm": 1, "modules": [{"name": "sparta", "p": 0.2}, {"name": "diloco", "H": 50}]}
    (gym.folder / "Mine.JSON").write_text(json.dumps(stack), encoding="utf-16")
    stacked = gym.run(strategy="Mine.JSON:modules.1.H=3")
    compiled = gym.run(strategy="sparta-diloco:max_norm=1,p=0.2,H=3")
    assert (stacked["weights_hash"], stacked["wire_bytes"]) == (
        compiled["weights_hash"],
        compiled["wire_bytes"],
    )
    assert "Did you mean 'sparta'" in gym.refusal("run", "--strategy", "stack:modules.0=spatra")
    assert "modules.0.pp" in gym.refusal("run", "--strategy", "Mine.JSON:modules.0.pp=1")
