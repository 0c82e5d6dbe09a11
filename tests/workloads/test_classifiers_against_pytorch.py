"""Each classifier beside the same network in torch.nn, on the same weights and images."""

from collections import OrderedDict

import pytest
import torch
from data_files import cifar, pictures, write
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import cross_entropy

torch.set_num_threads(1)


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.ModuleList([nn.Linear(3072, 4), nn.Linear(4, 4)])
        self.fc = nn.Linear(4, 10)

    def forward(self, x):
        return self.fc(self.hidden[1](self.hidden[0](x.flatten(1)).relu()).relu())


def convolution(inputs, outputs, stride=1):
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)


def sequence(**layers):
    return nn.Sequential(OrderedDict(layers))


def cnn():
    first = {
        "conv1": convolution(3, 4),
        "bn1": nn.BatchNorm2d(4),
        "relu1": nn.ReLU(),
        "pool1": nn.MaxPool2d(2),
    }
    second = {
        "conv2": convolution(4, 8),
        "bn2": nn.BatchNorm2d(8),
        "relu2": nn.ReLU(),
        "pool2": nn.MaxPool2d(2),
    }
    return sequence(**first, **second, flatten=nn.Flatten(), fc=nn.Linear(512, 10))


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv1, self.bn1 = convolution(inputs, outputs, outputs // inputs), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut if outputs != inputs else [])

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18():
    widths = [(4, 4), (4, 8), (8, 16), (16, 32)]
    stages = {f"layer{i}": nn.Sequential(Block(a, b), Block(b, b)) for i, (a, b) in enumerate(widths, 1)}
    stem = {"conv1": convolution(3, 4), "bn1": nn.BatchNorm2d(4), "relu": nn.ReLU()}
    return sequence(
        **stem, **stages, pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(32, 10)
    )


# With these seeds no input of a ReLU comes within 9e-6 of zero. Much nearer, its sign in fp32 depends on the
# CPU's kernels, and one flipped sign moves the weights by 1e-4, in plain PyTorch too.
@pytest.mark.parametrize(
    ("name", "build", "seed"), [("mlp", Mlp, 0), ("cnn", cnn, 0), ("resnet18", resnet18, 478)]
)
def test_two_steps_and_the_score_match(gym, name, build, seed):
    training, test = pictures(12, (3, 32, 32), 10), pictures(31, (3, 32, 32), 10, seed=1)
    training[0][:, 1] //= 2  # so that the channels' statistics differ
    write(gym.folder / "set", {"data_batch_1.bin": cifar(*training), "test_batch.bin": cifar(*test)})
    torch.manual_seed(seed)
    model = build()
    save_file(model.state_dict(), gym.folder / "start.safetensors")
    # The batch is the whole training set, so its order does not matter.
    run = gym.run(
        model=f"{name}:width=4",
        data="set",
        strategy="local:optimizer=sgd,optimizer.lr=0.01",
        nodes=1,
        batch=12,
        steps=2,
        eval_samples=None,
        init="start.safetensors",
        save="end.safetensors",
    )

    model.double()
    images = torch.tensor(training[0]).double()
    deviation, mean = torch.std_mean(images, (0, 2, 3), correction=0, keepdim=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(2):
        optimizer.zero_grad()
        cross_entropy(model((images - mean) / deviation), torch.tensor(training[1])).backward()
        optimizer.step()
    trained = load_file(gym.folder / "end.safetensors")
    torch.testing.assert_close(trained, dict(model.state_dict()), atol=2e-5, rtol=0, check_dtype=False)

    logits, labels = model.eval()((torch.tensor(test[0]) - mean) / deviation).detach(), torch.tensor(test[1])
    assert run["val_loss"] == pytest.approx(cross_entropy(logits, labels).item(), abs=1e-5)
    assert run["val_accuracy"] == pytest.approx((logits.argmax(1) == labels).double().mean().item())


def test_batch_norm_statistics_are_averaged_for_the_scored_model(gym):
    # Node 0 sees only bright images, and node 1 only dark ones.
    images, labels = pictures(12, (3, 32, 32), 10)
    images = images // 4
    images[:6] += 180
    write(
        gym.folder / "set",
        {"data_batch_1.bin": cifar(images, labels), "test_batch.bin": cifar(images, labels)},
    )
    settings = {"model": "cnn:width=4", "data": "set", "sharding": "contiguous", "batch": 6, "steps": 1}
    run = gym.run(strategy="allreduce:optimizer.lr=0", save="end.safetensors", **settings)
    scored = load_file(gym.folder / "end.safetensors")

    images = torch.tensor(images).float()
    deviation, mean = torch.std_mean(images, (0, 2, 3), correction=0, keepdim=True)
    replicas = [cnn(), cnn()]
    for replica, own in zip(replicas, ((images - mean) / deviation).split(6), strict=True):
        replica.load_state_dict({name: scored[name] for name, _ in replica.named_parameters()}, strict=False)
        replica(own)
    first, second = (dict(replica.named_buffers()) for replica in replicas)
    assert (first["bn1.running_mean"] - second["bn1.running_mean"]).abs().max() > 0.05
    for name in first:
        torch.testing.assert_close(scored[name], (first[name] + second[name]) / 2, check_dtype=False)
    assert run["merge_bytes"] == 2 * 4 * 2 * (4 + 8) and run["val_loss"] != run["node0_loss"]
