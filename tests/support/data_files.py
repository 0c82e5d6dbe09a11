"""Writes data in each format, from the formats' own descriptions."""

import hashlib
import io
import json
import struct

import numpy as np

TOKENS = np.random.default_rng(0).integers(0, 300, 3000)
TEXT = "".join(f"Line {i}: the café’s naïve clerk counted {i * i} 日本 things.\n" for i in range(60))


def bare(tokens, dtype="<u2"):
    return np.asarray(tokens).astype(dtype).tobytes()


def shard(tokens, magic=20240520, version=1, dtype="<u2"):
    return struct.pack("<3i", magic, version, len(tokens)).ljust(1024, b"\0") + bare(tokens, dtype)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + bare(array, "u1")


def cifar(images, labels):
    return bare(np.concatenate([labels[:, None], images.reshape(len(images), -1)], axis=1), "u1")


def pictures(count, shape=(12, 12), classes=4, seed=0):
    """Noise, with a bright row whose place is the class."""
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % classes
    images = random.integers(0, 140, (count, *shape))
    images[np.arange(count), ..., 2 * labels + 1, :] += 100
    return images, labels


def idx_files(training, test):
    return {
        f"{split}-{name}-ubyte": idx(array)
        for split, arrays in [("train", training), ("t10k", test)]
        for name, array in zip(["images-idx3", "labels-idx1"], arrays, strict=True)
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def show(gym, data):
    return gym.json("data", "show", data)


def assert_refused(gym, arguments, *phrases):
    message = gym.refusal(*arguments)
    assert all(str(phrase) in message for phrase in phrases), message


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def hash_of_splits(training, validation):
    """The data_hash of two texts."""
    return sha256(sha256(training) + sha256(validation))


def hash_of_tokens(tokens):
    return hashlib.sha256(f"{len(tokens)}\n".encode() + bare(tokens, "<u4")).hexdigest()


def account(gym, data):
    """What `data show` prints as JSON, and what it says on standard error."""
    result = gym("data", "show", data, "--json")
    return json.loads(result.stdout), result.stderr


def left_out(description):
    return {file["path"] for file in description["files"]["left_out"]}
