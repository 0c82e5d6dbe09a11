"""Completes the folder that --save writes."""

import json
import shutil
import sys
from pathlib import Path

import tokenizers

from . import tokenizer as loading


def complete(folder: str, tokenizer: str, source: str = "", changes: str = "") -> None:
    """`tokenizer` is a path, "bytes" or empty. With a `source`, the folder's weights are those of that model
    of transformers as it is in memory, and are written again as the hub lays them out.
    """
    target = Path(folder)
    if source:
        _save_model(target, Path(source), changes)
    if not tokenizer:
        return
    if not source or Path(tokenizer) == Path(source):
        _save_tokenizer(target, tokenizer)
        return
    # For some models transformers puts a class of its own in place of the one that was saved.
    apart = target / "tokenizer"
    apart.mkdir()
    _save_tokenizer(apart, tokenizer)
    files = [file.name for file in apart.iterdir()]
    shutil.copytree(apart, target, dirs_exist_ok=True)
    own, beside_model = (loading.by_transformers(each).encode(loading.SAMPLE) for each in (apart, target))
    if own == beside_model:
        shutil.rmtree(apart)
        return
    for name in files:
        (target / name).unlink()
    print(
        f"locogym: transformers would misread the tokenizer beside this model, so it is in '{apart}'",
        file=sys.stderr,
    )


def _save_tokenizer(folder: Path, tokenizer: str) -> None:
    if tokenizer == "bytes":
        _save_standalone(folder, _byte_tokenizer(), [])
    elif loading.is_for_transformers(Path(tokenizer)):
        loading.by_transformers(Path(tokenizer)).save_pretrained(folder)
    else:
        _save_standalone(folder, *loading.standalone(Path(tokenizer)))


def _save_model(folder: Path, source: Path, changes: str) -> None:
    import safetensors.torch  # here, as these take seconds
    import torch

    from . import causal_lm

    model = causal_lm.untrained(causal_lm.configuration(source, changes))
    tensors = model.state_dict()
    with torch.no_grad():
        for name, values in safetensors.torch.load_file(folder / "model.safetensors").items():
            tensors[name].copy_(values)
    model.save_pretrained(folder)  # type: ignore[operator]
    if (folder / "model.safetensors.index.json").exists():
        (folder / "model.safetensors").unlink(missing_ok=True)
    if (source / "generation_config.json").exists():
        shutil.copyfile(source / "generation_config.json", folder / "generation_config.json")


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
    if start:
        settings["bos_token"] = tokenizer.id_to_token(start[0])
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2))
