"""DeMo as an optimizer."""

from .demo import DeMo

__all__ = ["DeMo"]
