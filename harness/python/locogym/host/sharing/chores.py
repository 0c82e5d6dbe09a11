"""What `logging` and `atexit` keep for the process, kept for each node."""

import atexit
import logging
import traceback
from collections.abc import Callable
from typing import Any

_root: Any = logging.getLogger()
_FIRST_LOGGERS: dict[str, Any] = {}
_at_exit: list[tuple[Callable[..., object], tuple[Any, ...], dict[str, Any]]] = []  # the running node's


class Chores:
    def __init__(self) -> None:
        self._levels = logging.WARNING, logging.NOTSET
        self._handlers: list[logging.Handler] = []
        self._loggers = dict(_FIRST_LOGGERS)
        self._at_exit = _at_exit[:0]

    def move_in(self) -> None:
        global _at_exit
        _at_exit, _root.handlers, _root.manager.loggerDict = self._at_exit, self._handlers, self._loggers
        if (_root.level, _root.manager.disable) != self._levels:
            _root.setLevel(self._levels[0])
            logging.disable(self._levels[1])

    def move_out(self) -> None:
        self._levels, self._handlers = (_root.level, _root.manager.disable), _root.handlers

    def run_exit_functions(self) -> None:
        while self._at_exit:
            function, arguments, keywords = self._at_exit.pop()
            try:
                function(*arguments, **keywords)
            except BaseException:
                traceback.print_exc()


def _register(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    _at_exit.append((function, arguments, keywords))
    return function


def _unregister(function: object, /) -> None:
    _at_exit[:] = [entry for entry in _at_exit if entry[0] != function]


def install() -> None:
    _FIRST_LOGGERS.update(_root.manager.loggerDict)
    module: Any = atexit
    module.register, module.unregister = _register, _unregister
