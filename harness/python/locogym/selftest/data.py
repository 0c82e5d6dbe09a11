"""Data that the self-test makes for itself, the same every time."""

import struct
from pathlib import Path

import numpy as np

from .runs import Runs

CLASSES = 10
SIDE = 16


def images(runs: Runs) -> str:
    """A value for --data: grey images in IDX files, each a noisy copy of its class's pattern."""

    def write() -> Path:
        folder, random = runs.processes.new_folder(), np.random.default_rng(0)
        patterns = random.uniform(0, 160, (CLASSES, SIDE, SIDE))
        for split, count in (("train", 640), ("t10k", 40)):
            labels = np.arange(count) % CLASSES
            pixels = patterns[labels] + random.uniform(0, 95, (count, SIDE, SIDE))
            for name, values in (("images-idx3", pixels), ("labels-idx1", labels)):
                header = struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape)
                (folder / f"{split}-{name}-ubyte").write_bytes(header + values.astype(np.uint8).tobytes())
        return folder

    return str(runs.once("images", write))


def tokens(runs: Runs, vocabulary: int, count: int) -> str:
    """A value for --data: tokens drawn alike from the whole vocabulary."""

    def write() -> Path:
        file = runs.processes.new_folder() / "tokens.npy"
        np.save(file, np.random.default_rng(0).integers(vocabulary, size=count, dtype=np.uint16))
        return file

    return f"{runs.once(f'tokens {vocabulary} {count}', write)}:vocabulary={vocabulary}"
