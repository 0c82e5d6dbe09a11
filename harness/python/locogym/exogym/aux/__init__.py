"""Helpers that submissions import."""

from .utils import LogModule

__all__ = ["LogModule"]
