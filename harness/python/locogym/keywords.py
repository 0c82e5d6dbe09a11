"""The keyword arguments of a class or function, as options. harness/host/keywords.cpp checks their values."""

import functools
import inspect
import math
import sys
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal

from .errors import UsageError
from .options import Range, SearchRange

_KINDS: dict[object, str] = {bool: "flag", int: "integer", float: "number", str: "text"}
_NO_DEFAULT = inspect.Parameter.empty


def plain(value: Any) -> Any:
    """With Python's numbers and lists in place of NumPy's."""
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value.tolist() if type(value).__module__ == "numpy" else value


def spelled(value: Any) -> str:
    """As it is typed on the command line."""
    value = plain(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelled, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Keyword:
    name: str
    kind: str  # one of _KINDS, numbers or choice
    default: Any
    takes_none: bool = False
    takes_int: bool = False  # of a number: a whole one is passed as an int
    choices: tuple[object, ...] = ()
    range: Range = Range()  # noqa: RUF009 (it is frozen)
    search: SearchRange | None = None
    help: str = ""

    def could_be(self, value: Any) -> bool:
        """By its type. Its range is not checked here."""
        if value is None:
            return self.takes_none
        if self.kind == "choice":
            return value in self.choices
        if self.kind == "numbers":
            return _are_numbers(value) and len(value) == len(self.default)
        if self.kind == "number" and type(value) is float:
            return math.isfinite(value) and not (self.takes_int and value.is_integer())
        return _KINDS.get(type(value)) == ("integer" if self.kind == "number" else self.kind)

    def declaration(self) -> dict[str, Any]:
        """For the harness. An infinite default counts as null there."""
        is_required = self.default is _NO_DEFAULT
        kind, default = self.kind, None if is_required else self.default
        if kind in ("choice", "text"):
            default = spelled(self.choices[0] if is_required and self.choices else default)
        elif is_required:
            default = False if kind == "flag" else 0
        if isinstance(default, float) and not math.isfinite(default):
            default = None
        if kind in ("integer", "number") and (self.takes_none or default is None):
            kind = f"optional {kind}"
        search = self.search and asdict(self.search) | {"values": list(map(spelled, self.search.values))}
        return {
            "key": self.name,
            "type": kind,
            "default": default,
            "is_required": is_required,
            "choices": list(map(spelled, self.choices)),
            "range": {end: value for end, value in asdict(self.range).items() if math.isfinite(value)},
            "search": search,
            "help": self.help,
        }

    def argument(self, checked: Any) -> Any:
        """From the value that the harness has checked."""
        if self.kind == "choice":
            return next(choice for choice in self.choices if spelled(choice) == checked)
        if checked is None or (self.takes_none and checked == "null"):
            return None if self.takes_none else self.default
        if self.kind == "numbers":
            are_whole = all(isinstance(each, int) for each in (*self.default, *checked))
            return type(self.default)(checked if are_whole else map(float, checked))
        if self.kind in ("integer", "number"):
            is_int = self.kind == "integer" or (self.takes_int and float(checked).is_integer())
            return int(checked) if is_int else float(checked)
        return checked


def keywords_of(maker: Callable[..., Any], supplied: Collection[str] = ()) -> list[Keyword]:
    """Those whose type an option can have; the rest keep their defaults. The harness passes `supplied`."""
    found = []
    for parameter in parameters_of(maker):
        if parameter.name in supplied:
            continue
        if keyword := _keyword(parameter, _resolved(parameter, maker)):
            found.append(keyword)
        elif parameter.default is _NO_DEFAULT:
            raise UsageError(
                f"{name_of(maker)} needs '{parameter.name}', which no option can give; give it a default, or "
                "annotate it as bool, int, float, str or Literal"
            )
    if any(keyword.search for keyword in found):
        return found
    return [replace(keyword, search=_range_around_default(keyword)) for keyword in found]


def arguments_from(keywords: Iterable[Keyword], checked: Mapping[str, Any]) -> dict[str, Any]:
    return {each.name: each.argument(checked[each.name]) for each in keywords if each.name in checked}


def parameters_of(maker: Callable[..., Any]) -> list[inspect.Parameter]:
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [
        parameter for parameter in inspect.signature(maker).parameters.values() if parameter.kind in named
    ]


def name_of(maker: Any) -> str:
    maker = maker.func if isinstance(maker, functools.partial) else maker
    return str(getattr(maker, "__name__", type(maker).__name__))


def _resolved(parameter: inspect.Parameter, maker: Any) -> Any:
    """Its annotation, which `from __future__ import annotations` leaves as text."""
    text = parameter.annotation
    if not isinstance(text, str):
        return text
    maker = inspect.unwrap(maker)
    maker = maker.func if isinstance(maker, functools.partial) else maker
    function = inspect.unwrap(maker.__init__ if isinstance(maker, type) else maker)  # type: ignore[misc]
    # A notebook's function arrives without the names that only its annotations use.
    usual = vars(typing) | {"Range": Range, "SearchRange": SearchRange, "locogym": sys.modules["locogym"]}
    try:
        return eval(text, usual | getattr(function, "__globals__", {}))
    except Exception as error:
        if "Annotated" in text or "Literal" in text:
            raise UsageError(
                f"cannot read the annotation of '{parameter.name}' in {name_of(maker)} ({error}); write it "
                "with plain values, or drop `from __future__ import annotations`"
            ) from None
        return _NO_DEFAULT


def _are_numbers(value: object) -> bool:
    return isinstance(value, tuple | list) and {type(each) for each in value} in (
        {int},
        {float},
        {int, float},
    )


def _keyword(parameter: inspect.Parameter, annotation: Any) -> Keyword | None:
    default, notes = plain(parameter.default), []
    if typing.get_origin(annotation) is Annotated:
        annotation, *notes = typing.get_args(annotation)
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    members = set(typing.get_args(annotation)) if is_union else {annotation}
    takes_none = default is None or types.NoneType in members
    members -= {types.NoneType}
    if members in ({_NO_DEFAULT}, {Any}):
        members = {int, float} if default is None else {type(default)}
    takes_int = members == {int, float} or (members == {int} and isinstance(default, float))
    only = float if takes_int else members.pop() if len(members) == 1 else None

    keyword = Keyword(parameter.name, "", default, takes_none, takes_int)
    if typing.get_origin(only) is Literal or (only is bool and takes_none):
        choices = (True, False) if only is bool else typing.get_args(only)
        keyword = replace(keyword, kind="choice", choices=(*choices, *[None] * takes_none))
    elif _are_numbers(default):
        keyword = replace(keyword, kind="numbers")
    elif only in _KINDS:
        keyword = replace(keyword, kind=_KINDS[only])
    else:
        return None
    if default is not _NO_DEFAULT and not isinstance(default, float) and not keyword.could_be(default):
        return None
    for note in notes:
        if field := {Range: "range", SearchRange: "search", str: "help"}.get(type(note)):
            keyword = replace(keyword, **{field: note})
    if keyword.kind == "integer" and takes_none and keyword.search and not keyword.search.values:
        raise UsageError(f"'{keyword.name}' may be None, so name its values with SearchRange.among")
    return keyword


def _range_around_default(keyword: Keyword) -> SearchRange | None:
    default, allowed = keyword.default, keyword.range
    if keyword.kind not in ("integer", "number") or keyword.name == "seed":
        return None
    if not isinstance(default, int | float) or not 0 < default < math.inf:
        return None
    low: float
    high: float
    if keyword.kind == "integer":
        if keyword.takes_none:
            return None
        low, high = math.ceil(max(1, default // 8, allowed.low)), math.floor(min(8 * default, allowed.high))
        low += allowed.excludes_low and low == allowed.low
        high -= allowed.excludes_high and high == allowed.high
    elif 0.5 <= default < 1:  # a momentum or a decay, whose distance from 1 is what matters
        values = (round(1 - (1 - default) * factor, 12) for factor in (4, 2, 1, 0.5, 0.25))
        return SearchRange.among(v for v in values if v == default or max(0, allowed.low) < v < allowed.high)
    else:
        low, high = (
            float(f"{end:.6g}") for end in (default / 10, min(10 * default, 1 if default < 1 else 1e300))
        )
        low = low if low > allowed.low else default if allowed.excludes_low else allowed.low
        high = high if high < allowed.high else default if allowed.excludes_high else allowed.high
    return SearchRange.logarithmic(low, high) if low < high else None
