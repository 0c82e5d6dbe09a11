"""--save and --init, against Python's safetensors and a GPT written in PyTorch."""

import pytest
import torch
from gym import CORPUS, small_run
from safetensors.torch import load_file, save_file
from torch.nn import functional as F


def gpt_loss(w, windows, heads):
    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    def linear(x, name):
        return F.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    x = w["transformer.wte.weight"][windows[:, :-1]] + w["transformer.wpe.weight"]
    block = "transformer.h.0"
    qkv = linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn").chunk(3, -1)
    mixed = F.scaled_dot_product_attention(
        *(t.unflatten(2, (heads, -1)).transpose(1, 2) for t in qkv), is_causal=True
    )
    x = x + linear(mixed.transpose(1, 2).flatten(2), f"{block}.attn.c_proj")
    x = x + linear(F.gelu(linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")), f"{block}.mlp.c_proj")
    logits = norm(x, "transformer.ln_f") @ w["transformer.wte.weight"].T
    return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten()).item()


def test_the_saved_model_is_the_scored_one(gym):
    text = CORPUS.read_bytes()[:5000]
    (gym.folder / "text.txt").write_bytes(text)
    settings = {"data": "text.txt", "eval_samples": 999}
    run = gym.run(strategy="local:optimizer.lr=0.02", steps=40, save="m.safetensors", **settings)
    windows = torch.tensor(list(text[4500:])).unfold(0, 25, 24)
    assert gpt_loss(load_file(gym.folder / "m.safetensors"), windows, 2) == pytest.approx(
        run["val_loss"], abs=1e-5
    )
    assert abs(run["val_loss"] - run["node0_loss"]) > 1e-3
    again = gym.run(strategy="local:optimizer.lr=0", init="m.safetensors", **settings)
    assert again["val_loss"] == run["val_loss"] and len(again["config"]["init"]) == 64


def test_init_takes_aliases_and_other_widths_and_refuses_the_rest(gym):
    expected = gym.run(save="m.safetensors")["val_loss"]
    weights = load_file(gym.folder / "m.safetensors")
    table = weights.pop("transformer.wte.weight")

    def start_from(more):
        save_file(weights | more, gym.folder / "other.safetensors")
        return small_run(strategy="local:optimizer.lr=0", init="other.safetensors")

    assert gym.json(*start_from({"lm_head.weight": table.double()}))["val_loss"] == expected
    assert "lacks 'transformer.wte.weight'" in gym.refusal(*start_from({}))
    assert "as [256, 6], but the model's is [256, 12]" in gym.refusal(
        *start_from({"lm_head.weight": table[:, :6].clone()})
    )
    assert "different values" in gym.refusal(
        *start_from({"lm_head.weight": table, "transformer.wte.weight": -table})
    )
    assert "holds 'extra'" in gym.refusal(*start_from({"extra": table}))
    whole = (gym.folder / "m.safetensors").read_bytes()
    for length, message in ((len(whole) - 1, "cut short"), (20, "not in the safetensors format")):
        (gym.folder / "m.safetensors").write_bytes(whole[:length])
        assert message in gym.refusal(*small_run(init="m.safetensors"))
