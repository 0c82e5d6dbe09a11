"""Checks locogym's tokenizer and GPT against Hugging Face's, on GPT-2's weights and a paragraph of prose.

It needs `transformers`, which the environment lacks, and downloads 550 MB unless --model names a folder.
Exits 1 if a token differs, or a loss by more than 1e-3.
"""

import argparse
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer, GPT2LMHeadModel  # type: ignore[import-not-found, unused-ignore]
from transformers.utils import cached_file  # type: ignore[import-not-found, unused-ignore]

TOLERANCE = 1e-3
PROGRAM = Path(__file__).resolve().parent.parent / "build/bin/locogym"

# From Lincoln's Gettysburg Address, 1863.
PARAGRAPH = (
    "Now we are engaged in a great civil war, testing whether that nation, or any nation so conceived and so "
    "dedicated, can long endure. We are met on a great battle-field of that war. We have come to dedicate a "
    "portion of that field, as a final resting place for those who here gave their lives that that nation "
    "might live. It is altogether fitting and proper that we should do this.\n"
)


def locogym(program: Path, folder: Path, *arguments: str) -> Any:
    command = [str(program.resolve()), *arguments, "--json"]
    return json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def nanogpt_weights(model: torch.nn.Module, context: int) -> dict[str, torch.Tensor]:
    """Hugging Face stores GPT-2's linear weights as [in, out]."""
    weights = {}
    for name, parameter in model.named_parameters():
        tensor = parameter.detach()
        if name.endswith(("c_attn.weight", "c_proj.weight", "c_fc.weight")):
            tensor = tensor.T
        weights[name] = (tensor[:context] if name == "transformer.wpe.weight" else tensor).contiguous()
    return weights


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2", help="a Hugging Face name or folder")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    options = parser.parse_args()

    model = GPT2LMHeadModel.from_pretrained(options.model).eval()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokens = [tokenizer.eos_token_id, *tokenizer.encode(PARAGRAPH)]
    context = len(tokens) - 1
    with torch.no_grad():
        expected = float(model(torch.tensor([tokens]), labels=torch.tensor([tokens])).loss)
    print(f"transformers   {expected:.6f}  on {context} tokens")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file(nanogpt_weights(model, context), folder / "gpt2.safetensors")
        for split in ("a.txt", "b.txt"):
            (folder / split).write_text(PARAGRAPH)
        cached_file(options.model, "merges.txt")
        vocabulary = Path(cached_file(options.model, "vocab.json")).absolute().parent
        prepare = ["a.txt", "--validation=b.txt", "--out=tokens", f"--tokenizer={vocabulary}"]
        locogym(options.program, folder, "data", "prepare", *prepare)
        passed = np.fromfile(folder / "tokens/val_000000.bin", "<u2", offset=1024).tolist() == tokens
        print(f"tokens         {'the same' if passed else 'DIFFERENT'}")

        for kernels in ("fused", "aten"):
            # At a rate of 0, the step changes no weight, and its loss checks the training pass too.
            run = locogym(
                options.program,
                folder,
                *["run", "--db=runs.db", "--data=tokens", "--init=gpt2.safetensors", "--eval-every=0"],
                *["--nodes=1", "--batch=1", "--steps=1", "--strategy=local:optimizer=sgd,optimizer.lr=0"],
                f"--model=gpt-base:gelu=tanh,context={context},kernels={kernels}",
            )
            with closing(sqlite3.connect(folder / "runs.db")) as database:
                query = "SELECT train_loss FROM steps WHERE run_id = ? AND step = 1"
                [(training_loss,)] = database.execute(query, [run["id"]])
            difference = max(abs(run["val_loss"] - expected), abs(training_loss - expected))
            print(f"kernels={kernels:<6} {run['val_loss']:.6f}, and {training_loss:.6f} in training")
            passed &= difference <= TOLERANCE
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
