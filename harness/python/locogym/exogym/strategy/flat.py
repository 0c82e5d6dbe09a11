"""A model's weights as one message, so that a round pays the network's latency once."""

import torch


def trained(model: torch.nn.Module) -> list[torch.nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def flat_weights(model: torch.nn.Module) -> torch.Tensor:
    """A copy."""
    return torch.cat([parameter.detach().reshape(-1) for parameter in trained(model)])


def set_weights(model: torch.nn.Module, flat: torch.Tensor) -> None:
    parameters = trained(model)
    for parameter, values in zip(
        parameters, flat.split_with_sizes([parameter.numel() for parameter in parameters]), strict=True
    ):
        parameter.data.copy_(values.view(parameter.shape))
