"""Many nodes' GPTs as one module, so that each operation is launched once for all of them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .gpt import Gpt


class StackedGpt(nn.Module):
    """Each weight has a first axis of nodes.

    It is written out because torch.func.vmap takes the nodes one by one wherever attention has no rule.
    """

    def __init__(self, models: Sequence[Gpt], heads: int) -> None:
        super().__init__()
        self.heads, self.layers = heads, len(models[0].blocks) - 1
        states = [model.state_dict() for model in models]
        self.named = {name: nn.Parameter(torch.stack([s[name] for s in states])) for name in states[0]}
        self.weights = nn.ParameterList(self.named.values())

    def forward(self, windows: Tensor) -> Tensor:
        """windows: [nodes, batch, context + 1]. The loss is a sum, so each node gets its own gradient."""
        nodes, batch, context = windows[..., 1:].shape
        table = self.named["tokens.weight"]
        first_rows = torch.arange(nodes, device=windows.device).view(-1, 1, 1) * table.shape[1]
        x = F.embedding(windows[..., :-1] + first_rows, table.flatten(0, 1))
        x = (x + self.named["positions.weight"].unsqueeze(1)).flatten(1, 2)  # [nodes, tokens, width]
        for block in (f"blocks.{layer}" for layer in range(self.layers)):
            qkv = self._linear(f"{block}.qkv", self._norm(f"{block}.norm1", x))
            q, k, v = qkv.view(nodes * batch, context, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self._linear(f"{block}.attention_out", mixed.transpose(1, 2).reshape(x.shape))
            hidden = F.gelu(self._linear(f"{block}.up", self._norm(f"{block}.norm2", x)))
            x = x + self._linear(f"{block}.mlp_out", hidden)
        logits = torch.bmm(self._norm(f"blocks.{self.layers}", x), table.mT)
        return F.cross_entropy(logits.flatten(0, 1), windows[..., 1:].flatten()) * nodes

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return torch.baddbmm(self.named[f"{name}.bias"].unsqueeze(1), x, self.named[f"{name}.weight"].mT)

    def _norm(self, name: str, x: Tensor) -> Tensor:
        scale, shift = (self.named[f"{name}.{part}"].unsqueeze(1) for part in ("weight", "bias"))
        return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:]), scale)
