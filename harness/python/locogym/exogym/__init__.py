"""The names that submissions import from EXO Gym, written anew for locogym. It is not EXO Gym."""

from .trainer import Trainer

__all__ = ["Trainer"]
