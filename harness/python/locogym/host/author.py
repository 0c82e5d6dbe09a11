"""An author's file: running it, and speaking of it in errors."""

import ast
import importlib.util
import linecache
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType, ModuleType
from typing import NoReturn

from ..errors import UsageError

_OWN_FILES = (str(Path(__file__).parent), str(Path(__file__).parent.with_name("parcel.py")))


def parse(source: bytes, name: str, needed: str) -> str | None:
    """What is wrong with the file, as far as can be told without running it."""
    try:
        compile(source, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return "".join(traceback.format_exception_only(error)).rstrip()
    if needed.encode() not in source and b"import *" not in source:
        return f"it never defines {needed}; end it with `{needed} = ...`"
    return None


def may_take_options(source: bytes, needed: str) -> bool:
    """False if the file plainly sets `needed` to an object that it builds, as in `STRATEGY = Mine(H=5)`."""
    tree = ast.parse(source)
    assignments = [
        (target, node.value)
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
    ]

    def is_built(value: ast.expr, followed: frozenset[str]) -> bool:
        if isinstance(value, ast.IfExp):
            return is_built(value.body, followed) and is_built(value.orelse, followed)
        if isinstance(value, ast.Name) and value.id not in followed:
            given = [each for target, each in assignments if getattr(target, "id", None) == value.id]
            return bool(given) and all(is_built(each, followed | {value.id}) for each in given)
        if isinstance(value, ast.Call):
            return ast.unparse(value.func).rpartition(".")[2] not in ("partial", "Task")
        return isinstance(value, ast.Constant)

    return not is_built(ast.Name(needed), frozenset())


def refuse_unforeseen_maker(name: str, needed: str) -> NoReturn:
    raise UsageError(
        f"in '{name}', {needed} looks like an object but is a class or function, so its options would go "
        f"unseen; write `{needed} = functools.partial(...)` around it"
    )


def run_file(
    source: bytes,
    name: str,
    folder: str | None,
    module_name: str,
    edit: Callable[[ast.Module], ast.Module] | None = None,
    names: dict[str, object] | None = None,
) -> ModuleType:
    """Runs it as an import would, after `edit` and with `names` among its globals. It may import its
    neighbours in `folder`, which a sandbox lacks.
    """
    module = sys.modules[module_name] = ModuleType(module_name)
    vars(module).update(names or {})
    module.__file__ = name
    module.__package__ = module_name.rpartition(".")[0]
    sys.argv = [name]
    if folder is not None:
        sys.path.insert(1, folder)
    try:
        lines = importlib.util.decode_source(source).splitlines(keepends=True)
    except (SyntaxError, UnicodeDecodeError):  # Python allows stray bytes in comments
        lines = source.decode(errors="replace").splitlines(keepends=True)
    linecache.cache[name] = (len(source), None, lines, name)
    try:
        code = source if edit is None else edit(ast.parse(source, name))
        exec(compile(code, name, "exec", dont_inherit=True), vars(module))
    except BaseException as error:
        if isinstance(error, ModuleNotFoundError) and folder is None:
            error.add_note("A sandbox shows only this one file and the environment's packages.")
        raise UsageError(f"cannot load '{name}': {describe(error)}") from None
    return module


def describe(error: BaseException) -> str:
    """The error, then its traceback without locogym's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN_FILES)]
    summary = f"{type(error).__name__}: {error}".splitlines()[0].removesuffix(": ")
    return f"{summary}\n{''.join(report.format()).rstrip()}"[-100_000:]


def calling_line(name: str) -> str:
    """The innermost line of the file `name` that is running now."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename != name:
        frame = frame.f_back
    return name if frame is None else f"{name}, line {frame.f_lineno}"
