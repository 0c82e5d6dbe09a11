"""An optimizer's class and settings, to be built once there is a model."""

import sys
from typing import Any

import torch

_BY_NAME = {
    name.lower(): getattr(torch.optim, name) for name in ("Adam", "AdamW", "SGD", "RMSprop", "Adagrad")
}


class OptimSpec:
    """OptimSpec(torch.optim.SGD, lr=0.1). The class may be a name, and the settings a dict."""

    def __init__(
        self, cls: Any = torch.optim.AdamW, kwargs: dict[str, Any] | None = None, **settings: Any
    ) -> None:
        if isinstance(cls, str) and cls.lower() not in _BY_NAME:
            raise ValueError(f"unknown optimizer '{cls}'; choose from {', '.join(_BY_NAME)}, or pass a class")
        self.cls = _BY_NAME[cls.lower()] if isinstance(cls, str) else cls
        self.kwargs = (kwargs or {}) | settings

    @classmethod
    def from_string(cls, name: str, **settings: Any) -> "OptimSpec":
        return cls(name, **settings)

    def build(self, model: torch.nn.Module) -> Any:
        return self.cls(model.parameters(), **self.kwargs)


def ensure_optim_spec(optim: Any, default: OptimSpec | None = None, **settings: Any) -> Any:
    """A spec from a spec, a name or None. `settings` are laid over a spec's own."""
    if optim is None:
        return default or OptimSpec(**settings)
    if isinstance(optim, str | type):
        return OptimSpec(optim, **settings)
    return OptimSpec(optim.cls, optim.kwargs, **settings) if settings else optim


def take_local_optim(keywords: dict[str, Any], **named: Any) -> Any:
    """The local optimizer, under whichever of its three names it came; None if under none.

    `named` is the constructor's own parameter for it. `keywords` are its further ones, and are left fit to
    pass on to CommunicateOptimizeStrategy.
    """
    given = {name: keywords.pop(name, None) for name in ("optim_spec", "inner_optim_spec")}
    given |= {"inner_optim": keywords.get("inner_optim")} | named
    given = {name: spec for name, spec in given.items() if spec is not None}
    first = next(iter(given), "")
    for name, spec in given.items():
        if spec != given[first]:
            print(f"warning: '{name}' has no effect, since '{first}' names the optimizer", file=sys.stderr)
    return given.get(first)
