import gzip
import io
import tarfile

import numpy as np
import pytest
from data_files import TEXT, assert_refused, cifar, idx, idx_files, pictures, show, write
from gym import small_run

FILES = idx_files(pictures(90), pictures(10, seed=1))
COLOUR = pictures(50, (3, 32, 32), classes=10)
BATCH = cifar(*COLOUR)


def test_idx_files_are_read_packed_or_not(gym):
    packed = {f"{name}.gz": gzip.compress(content) for name, content in FILES.items()}
    write(gym.folder / "plain", FILES)
    write(gym.folder / "packed", packed | {"README.md": TEXT})
    write(gym.folder / "MNIST/raw", FILES | packed)
    # Without test files, the last tenth is validation.
    images, labels = ([*a, *b] for a, b in zip(pictures(90), pictures(10, seed=1), strict=True))
    write(gym.folder / "whole", {"x": idx(np.array(images)), "y": idx(np.array(labels))})
    found = [show(gym, folder) for folder in ["plain", "packed", "MNIST", "whole"]]
    assert len({description["data_hash"] for description in found}) == 1
    keys = ["classes", "input", "training_samples", "validation_samples"]
    assert [found[0][key] for key in keys] == [4, [1, 12, 12], 90, 10]


def test_cifar_is_read_from_its_folder_its_archive_or_one_file(gym):
    record = len(BATCH) // 50
    files = {
        "cifar-10-batches-bin/data_batch_2.bin": BATCH[20 * record : 45 * record],
        "cifar-10-batches-bin/data_batch_1.bin": BATCH[: 20 * record],
        "cifar-10-batches-bin/test_batch.bin": BATCH[45 * record :],
        "cifar-10-batches-bin/batches.meta.txt": b"airplane\n",
    }
    write(gym.folder, files | {"renamed.bin": BATCH})
    with tarfile.open(gym.folder / "cifar.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    found = [show(gym, data) for data in ["cifar-10-batches-bin", "cifar.tar.gz", "renamed.bin", "cifar*"]]
    assert len({description["data_hash"] for description in found}) == 1
    keys = ["classes", "input", "training_samples", "validation_samples"]
    assert [found[0][key] for key in keys] == [10, [3, 32, 32], 45, 5]

    write(gym.folder, {"cut.tar": gzip.decompress((gym.folder / "cifar.tar.gz").read_bytes())[:9000]})
    assert_refused(gym, ["data", "show", "cut.tar"], "cut.tar", "truncated", "byte 9000")


def two_batches(folder="cifar", form=tarfile.USTAR_FORMAT):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=form) as archive:
        for name in ["data_batch_1.bin", "data_batch_2.bin"]:
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(BATCH)
            archive.addfile(member, io.BytesIO(BATCH))
    return packed.getvalue()


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("folder", ["données 日本", "long" * 30], ids=["not ASCII", "long"])
def test_every_kind_of_tar_is_read(gym, form, folder):
    write(gym.folder, {"a.tar": two_batches(folder, form), "data_batch_1.bin": BATCH * 2})
    assert show(gym, "a.tar")["data_hash"] == show(gym, "data_batch_1.bin")["data_hash"]


def test_a_tar_that_is_cut_or_damaged_is_refused(gym):
    whole = two_batches()
    second = whole.index(b"cifar/data_batch_2.bin")
    cuts = [whole[:end] for end in [second - 1, second, second + 100, second + 512, 2 * second]]
    for content in [*cuts, whole.replace(b"batch_2", b"batch_3")]:
        write(gym.folder, {"a.tar": content})
        assert_refused(gym, ["data", "show", "a.tar"], "a.tar", "truncated or damaged", len(content))


@pytest.mark.parametrize(
    ("name", "content", "phrases"),
    [
        (
            "train-images-idx3-ubyte",
            FILES["train-images-idx3-ubyte"][:-1],
            ["truncated", "12976 bytes", "byte 12975"],
        ),
        ("train-images-idx3-ubyte", b"\0\0\x0d\3" + bytes(20), ["magic number 3331", 2051]),
        ("train-labels-idx1-ubyte", idx(pictures(80)[1]), ["90 images and 80 labels"]),
        ("t10k-images-idx3-ubyte", idx(pictures(10, (12, 9))[0]), ["1 × 12 × 9", "1 × 12 × 12"]),
        ("data_batch_1.bin", BATCH[:-1], ["data_batch_1.bin", "truncated", "record 49"]),
        ("data_batch_1.bin", BATCH + b"\x0a" + bytes(3072), ["class 10", "byte 153650", "0 to 9"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_images_are_refused(gym, name, content, phrases):
    write(gym.folder / "set", (FILES if name in FILES else {}) | {name: content})
    assert_refused(gym, ["data", "show", "set"], *phrases)


def test_a_model_refuses_data_of_another_kind(gym):
    write(gym.folder / "set", FILES)
    assert_refused(gym, small_run(data="set"), "GPT reads text")
    assert_refused(gym, small_run(model="cnn"), "no classes")
    assert_refused(gym, small_run(model="cnn", data="set:permute_vocabulary=1"), "no option")


def test_a_part_of_the_validation_set_has_all_its_classes_whatever_their_order(gym):
    # Blank images, so that the model names one class for all.
    blank = np.zeros((2560, 2, 2)), np.arange(2560) % 10
    write(gym.folder / "periodic", idx_files((np.arange(160).reshape(40, 2, 2), np.arange(40) % 10), blank))
    run = gym.run(model="mlp", data="periodic", eval_samples=256)
    assert run["val_accuracy"] == pytest.approx(0.1, abs=0.005)
