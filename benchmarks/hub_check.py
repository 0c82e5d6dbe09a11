"""Checks locogym's tokens, GPT and Llama against transformers, on published weights and a paragraph of prose.

It downloads 820 MB. Exits 1 if a token differs, or a loss by more than 1e-4.
"""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measure import PROGRAM, locogym_run, measure
from transformers import AutoModelForCausalLM, AutoTokenizer

TOLERANCE = 1e-4
BUILT_INS = {
    "openai-community/gpt2": "gpt-base:gelu=tanh,",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "llama-135m:",
}

# From Lincoln's Gettysburg Address, 1863.
PARAGRAPH = (
    "Now we are engaged in a great civil war, testing whether that nation, or any nation so conceived and so "
    "dedicated, can long endure. We are met on a great battle-field of that war. We have come to dedicate a "
    "portion of that field, as a final resting place for those who here gave their lives that that nation "
    "might live. It is altogether fitting and proper that we should do this.\n"
)


def check(name: str, built_in: str, folder: Path) -> bool:
    theirs: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    tokens = [tokenizer.bos_token_id, *tokenizer.encode(PARAGRAPH, add_special_tokens=False)]
    context = len(tokens) - 1
    with torch.no_grad():
        expected = float(theirs(torch.tensor([tokens]), labels=torch.tensor([tokens])).loss)
    print(f"{name}: {expected:.6f} by transformers, on {context} tokens")

    text = folder / "text"
    text.mkdir()
    for split in ("train.txt", "val.txt"):
        (text / split).write_text(PARAGRAPH)
    measure([PROGRAM, "data", "prepare", text, "--out", folder / "tokens", "--tokenizer", name, "--json"])
    passed = np.fromfile(folder / "tokens/val_000000.bin", "<u2", offset=1024).tolist() == tokens
    print(f"  the tokens are {'the same' if passed else 'DIFFERENT'}")

    settings = {
        "db": folder / "runs.db",
        "data": f"{text}:tokenizer={name}",
        "nodes": 1,
        "batch": 1,
        "steps": 1,
    }
    # At a rate of 0, the step changes no weight, and its loss checks the training pass too.
    settings["strategy"] = "local:optimizer=sgd,optimizer.lr=0"
    for kernels in ("fused", "aten"):
        model = f"{built_in}context={context},kernels={kernels}"
        run = locogym_run(model=model, init=f"hf:{name}", **settings).result
        with closing(sqlite3.connect(folder / "runs.db")) as database:
            query = "SELECT train_loss FROM steps WHERE run_id = ? AND step = 1"
            [(training_loss,)] = database.execute(query, [run["id"]])
        print(f"  {model}: {run['val_loss']:.6f}, and {training_loss:.6f} in training")
        passed &= max(abs(run["val_loss"] - expected), abs(training_loss - expected)) <= TOLERANCE
    return bool(passed)


def main() -> int:
    passed = True
    for name, built_in in BUILT_INS.items():
        with tempfile.TemporaryDirectory() as folder:
            passed &= check(name, built_in, Path(folder))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
