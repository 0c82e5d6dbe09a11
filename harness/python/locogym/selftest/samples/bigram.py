"""Predicts each token from the one before, and reports where it did so."""

from torch import Tensor, nn


class Bigram(nn.Module):
    def __init__(self, vocabulary: int, context: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Embedding(vocabulary, 32),
            nn.Linear(32, 64),
            nn.LayerNorm(64),
            nn.GELU(),
            nn.Linear(64, vocabulary),
        )

    def forward(self, batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        inputs, targets = batch
        loss = nn.functional.cross_entropy(self.layers(inputs).flatten(0, 1), targets.flatten())
        return {"loss": loss, "on_cpu": loss.new_full((), float(loss.is_cpu))}


MODEL = Bigram
