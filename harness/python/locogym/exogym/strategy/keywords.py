"""Notices keywords that a strategy was given and that nothing reads, such as a misspelt one."""

import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any


class Keywords(dict[str, Any]):
    """The further keywords of a constructor. Reading one takes it out of `unread`."""

    def __init__(self, given: dict[str, Any], unread: set[str]) -> None:
        super().__init__(given)
        self.unread = unread

    def __getitem__(self, name: str) -> Any:
        self.unread.discard(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self.unread.discard(name)
        return super().pop(name, *default)

    # Defining this also sends `**keywords` and dict(keywords) through __getitem__.
    def __iter__(self) -> Iterator[str]:
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        """Saving them is not reading them."""
        return Keywords, (dict(super().items()), self.unread)

    def items(self) -> Any:
        self.unread.difference_update(self)
        return super().items()


def names_in_code(*classes: type) -> set[str]:
    """The attributes and strings that their methods mention."""
    names: set[str] = set()
    members = [member for cls in classes for base in cls.__mro__ for member in vars(base).values()]
    codes = [
        code for member in members if (code := getattr(getattr(member, "fget", member), "__code__", None))
    ]
    while codes:
        code = codes.pop()
        names.update(code.co_names, (constant for constant in code.co_consts if isinstance(constant, str)))
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return names


def strings_in_constructors(cls: type, below: type) -> set[str]:
    """A subclass's constructor may read a keyword by its name, before it passes them all on."""
    constructors = [vars(base).get("__init__") for base in cls.__mro__[: cls.__mro__.index(below)]]
    codes = [code for constructor in constructors if (code := getattr(constructor, "__code__", None))]
    return {constant for code in codes for constant in code.co_consts if isinstance(constant, str)}


def warn_of_unread(names: set[str], owner: str) -> None:
    for name in sorted(names):
        print(
            f"warning: nothing has read '{name}', which {owner} was given; check its spelling",
            file=sys.stderr,
        )
