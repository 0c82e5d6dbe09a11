"""A causal language model of transformers, as a Task on the run's data. harness/host/hub_workload.cpp runs
this as the PyTorch file of `--model hf:NAME`, so its imports are not relative.
"""

import copy
import json
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from locogym.errors import UsageError
from locogym.helper import first_line
from locogym.task import Task


def task(
    vocabulary: int, folder: str = "", tokens: int = 1, pretrained: bool = True, changes: str = "{}"
) -> Task:
    """`vocabulary` is the data's, and `tokens` the context. `changes` is a JSON object of the configuration's
    values, as the user typed them.
    """
    config = configuration(Path(folder), changes)
    config.use_cache = False
    text = config.get_text_config()
    if 0 < (most := getattr(text, "max_position_embeddings", None) or 0) < tokens:
        raise UsageError(f"context={tokens} is beyond its {most} positions; lower it")
    if text.vocab_size < vocabulary:
        raise UsageError(
            f"it has {text.vocab_size} tokens, and the data {vocabulary}. Give the data its tokenizer; or "
            f"start anew, with pretrained=false,config.vocab_size={vocabulary}."
        )
    model = _pretrained(folder, config) if pretrained else untrained(config)
    _require_causal(model, tokens)
    return Task(model, loss=_loss, context=tokens)


def configuration(folder: Path, changes: str) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise UsageError(
            f"cannot read '{folder / 'config.json'}': {first_line(error)}. Copy it again. A model that "
            "brings its own code needs a PyTorch file."
        ) from None
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise UsageError(f"a {config.model_type} is no causal language model; write a PyTorch file for it")
    typed = json.loads(changes)
    return _changed(config, json.loads((folder / "config.json").read_bytes()), typed) if typed else config


def _changed(config: Any, stored: dict[str, Any], typed: dict[str, str]) -> Any:
    """It is made anew, so that it checks the values and works out those that follow from them."""
    for key in typed:
        if key not in stored and not hasattr(config, key):
            raise UsageError(
                f"config.{key} is not in its configuration, which has {', '.join(config.to_dict())}"
            )
    values = {config.attribute_map.get(key, key): _value_of(text) for key, text in typed.items()}
    if "num_hidden_layers" in values:
        stored.pop("layer_types", None)
    try:
        changed = type(config).from_dict(stored | copy.deepcopy(values))
    except Exception as error:
        raise UsageError(f"transformers refuses that configuration: {' '.join(str(error).split())}") from None
    for key, value in values.items():
        found = getattr(changed, key, None)
        if key == "rope_theta" and found is None:  # which transformers 5 has moved
            found = changed.rope_parameters.get(key)
        if not (
            value.items() <= found.items()
            if isinstance(value, dict) and isinstance(found, dict)
            else value == found
        ):
            raise UsageError(
                f"config.{key} stays {found!r}, since another value decides it; "
                "edit config.json in a copy of the folder"
            )
    return changed


def untrained(config: Any) -> nn.Module:
    build: Any = transformers.AutoModelForCausalLM.from_config
    model: nn.Module = build(config, dtype=torch.float32)
    return model


def _value_of(text: str) -> object:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def _pretrained(folder: str, config: Any) -> nn.Module:
    try:
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder, config=config, dtype=torch.float32, output_loading_info=True, ignore_mismatched_sizes=True
        )
    except Exception as error:
        raise UsageError(
            f"cannot load the weights in '{folder}': {first_line(error)}. Copy or download them again; "
            "pretrained=false starts without them."
        ) from None
    model: nn.Module = loaded[0]
    # transformers would draw these at random.
    if unfilled := sorted({*loaded[1]["missing_keys"], *(key for key, *_ in loaded[1]["mismatched_keys"])}):
        raise UsageError(
            f"the weights in '{folder}' lack {len(unfilled)} of the model's tensors, or have them in another "
            f"shape, such as '{unfilled[0]}'; pretrained=false starts without them"
        )
    return model


@torch.no_grad()
def _require_causal(model: nn.Module, context: int) -> None:
    """transformers also builds encoders such as BERT with a language head, and those see their targets."""
    tokens = torch.arange(1, min(context, 4) + 1).unsqueeze(0)
    other = tokens.clone()
    other[0, -1] += 1
    model.eval()
    before, after = (model(each).logits[:, :-1] for each in (tokens, other))
    if not torch.allclose(
        before, after, rtol=0, atol=1e-4 * float(before.abs().max()) if before.numel() else 0
    ):
        raise UsageError(
            "its predictions depend on later tokens, so its loss would mean nothing. An encoder such as "
            "BERT needs config.is_decoder=true."
        )


def _loss(output: Any, targets: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(output.logits.flatten(0, 1).float(), targets.flatten())


MODEL = task
