"""Completes the folder that --save writes."""

import json
from pathlib import Path

import tokenizers

from . import tokenizer as loading


def complete(folder: str, tokenizer: str, source: str = "", changes: str = "") -> None:
    """`tokenizer` is a path, "bytes" or empty. With a `source`, the folder's weights are those of that model
    of transformers as it is in memory, and are written again as the hub lays them out.
    """
    if source:
        _save_model(Path(folder), Path(source), changes)
    if tokenizer == "bytes":
        _save_standalone(Path(folder), _byte_tokenizer(), [])
    elif tokenizer and loading.is_for_transformers(Path(tokenizer)):
        loading.by_transformers(Path(tokenizer)).save_pretrained(folder)
    elif tokenizer:
        _save_standalone(Path(folder), *loading.standalone(Path(tokenizer)))


def _save_model(folder: Path, source: Path, changes: str) -> None:
    import safetensors.torch  # noqa: PLC0415, as these take seconds
    import torch  # noqa: PLC0415

    from . import causal_lm  # noqa: PLC0415

    model = causal_lm.untrained(causal_lm.configuration(source, changes))
    tensors = model.state_dict()
    with torch.no_grad():
        for name, values in safetensors.torch.load_file(folder / "model.safetensors").items():
            tensors[name].copy_(values)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder)  # type: ignore[operator]


def _byte_tokenizer() -> tokenizers.Tokenizer:
    """With no word of its own, it falls back to a character's bytes."""
    words = {f"<0x{byte:02X}>": byte for byte in range(256)}
    made = tokenizers.Tokenizer(tokenizers.models.BPE(words, [], byte_fallback=True))
    made.decoder = tokenizers.decoders.Sequence(
        [tokenizers.decoders.ByteFallback(), tokenizers.decoders.Fuse()]
    )
    return made


def _save_standalone(folder: Path, tokenizer: tokenizers.Tokenizer, start: list[int]) -> None:
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"}
    settings |= {"bos_token": tokenizer.id_to_token(token) for token in start}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2))
