"""What a keyword argument may say of itself as an option, beside its type and default:

H: Annotated[int, Range.at_least(1), SearchRange.logarithmic(2, 100), "local steps a round"] = 10
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Range:
    """The numbers that an option accepts. NaN and infinities never pass."""

    low: float = -math.inf
    high: float = math.inf
    excludes_low: bool = False
    excludes_high: bool = False

    @staticmethod
    def at_least(low: float) -> "Range":
        return Range(low)

    @staticmethod
    def above(low: float) -> "Range":
        return Range(low, excludes_low=True)

    @staticmethod
    def between(low: float, high: float) -> "Range":
        return Range(low, high)

    @staticmethod
    def share() -> "Range":
        """(0, 1]"""
        return Range(0, 1, excludes_low=True)

    @staticmethod
    def decay() -> "Range":
        """[0, 1)"""
        return Range(0, 1, excludes_high=True)


@dataclass(frozen=True)
class SearchRange:
    """The values that tuning tries for an option."""

    low: float = 0
    high: float = 0
    is_logarithmic: bool = False
    values: tuple[object, ...] = ()  # in place of the ends

    @staticmethod
    def linear(low: float, high: float) -> "SearchRange":
        return SearchRange(low, high)

    @staticmethod
    def logarithmic(low: float, high: float) -> "SearchRange":
        return SearchRange(low, high, is_logarithmic=True)

    @staticmethod
    def among(values: Iterable[object]) -> "SearchRange":
        return SearchRange(values=tuple(values))
