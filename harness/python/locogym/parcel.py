"""An object from a script or a notebook, as a Python file that any run can load.

To the harness it is then a user's file like any other: recorded by its hash, sandboxed, resumed. So equal
objects must give equal bytes, in any process.
"""

import base64
import copyreg
import hashlib
import io
import linecache
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from .errors import UsageError
from .installation import LIBRARY_FOLDERS, PACKAGES
from .keywords import name_of

_MOST_BYTES_INLINE = 1 << 20
_HEADING = (
    "# Written by locogym from an object in Python. Runs are known by this file, and need it to resume."
)
_MAIN = "the globals of __main__"


class Prebuilt:
    """An object in the guise of its class, so that its options are recorded. Other options build anew."""

    def __init__(self, maker: Callable[..., Any], built: object, options: Mapping[str, Any]) -> None:
        self.__wrapped__, self.__name__ = maker, name_of(maker)
        self._built, self._options = built, options

    def __call__(self, **options: Any) -> Any:
        return self._built if options == self._options else self.__wrapped__(**options)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.main_classes: dict[str, type] = {}
        # Functions of __main__ get the globals of the file that unpacks them, where checkpoints look.
        self._main_globals = self.globals_ref[id(vars(sys.modules["__main__"]))] = {"__name__": "__main__"}
        self._sets: dict[int, tuple[int, object]] = {}  # by id: a number, and the set to keep that id in use

    def persistent_id(self, obj: Any) -> object:
        """A set of texts has another order in each process, and this is the only hook that sees sets."""
        if type(obj) in (set, frozenset) and all(type(each) is str for each in obj):
            number, _ = self._sets.setdefault(id(obj), (len(self._sets), obj))
            return number, type(obj), sorted(obj)
        return _MAIN if obj is self._main_globals else None

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            return self._reduced_code(obj)
        if (torch := sys.modules.get("torch")) is not None:  # its own way names a storage by its address
            if isinstance(obj, torch.TypedStorage):
                return _typed_storage, (obj._untyped_storage, obj.dtype)
            if isinstance(obj, torch.UntypedStorage):
                return _storage, (torch.empty(0, dtype=torch.uint8).set_(obj.cpu()).numpy().tobytes(),)
        if isinstance(obj, type):
            copyreg._slotnames(obj)  # type: ignore[attr-defined]  # which pickling an instance would add
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and reduced is not NotImplemented and "skeleton" in reduced[0].__name__:
            if obj.__module__ == "__main__":
                self.main_classes.setdefault(obj.__qualname__, obj)
            # Without its random id, by which all nodes of an interpreter would also get one class.
            maker, (*arguments, _, extra), *rest = reduced
            return maker, (*arguments, None, extra), *rest
        return reduced

    def _reduced_code(self, code: CodeType) -> Any:
        """A notebook's cell is no file, and its name holds the kernel's process id."""
        reduce = self.dispatch_table[CodeType]
        if Path(code.co_filename).is_file():
            return reduce(code)
        last = max(number or 0 for *_, number in code.co_lines())
        lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : last]
        name = f"<cell {hashlib.sha256(repr((code.co_firstlineno, lines)).encode()).hexdigest()[:8]}>"
        return _code_with_source, (reduce(code.replace(co_filename=name))[1], "".join(lines))


def _storage(data: bytes) -> Any:
    import torch

    return (
        torch.frombuffer(bytearray(data), dtype=torch.uint8).clone() if data else torch.empty(0)
    ).untyped_storage()


def _typed_storage(storage: Any, dtype: Any) -> Any:
    typed: Any = sys.modules["torch"].TypedStorage
    return typed(wrap_storage=storage, dtype=dtype, _internal=True)


def _code_with_source(fields: tuple[Any, ...], source: str) -> CodeType:
    code = CodeType(*fields)
    lines = ["\n"] * (code.co_firstlineno - 1) + source.splitlines(keepends=True)
    linecache.cache[code.co_filename] = (len(source), None, lines, code.co_filename)
    return code


def packed(value: object) -> bytes:
    file = io.BytesIO()
    try:
        packer = _Packer(file)
        packer.dump(value)
        packer.dump(dict(packer.main_classes))
    except Exception as error:
        raise UsageError(
            f"{name_of(value)} cannot be sent to the run's process: {error}. Make such parts in _init_node, "
            "or in a function that builds the model or the Task."
        ) from error
    return file.getvalue()


def write_parcel(
    value: object, variable: str, name: str, store: Path, *, takes_options: bool, is_portable: bool = False
) -> Path:
    """A file NAME.py under `store` that sets `variable`. Unless `is_portable`, it can import what this
    process can.
    """
    content = packed(value)
    is_inline = len(content) <= _MOST_BYTES_INLINE
    held = base64.b85encode(zlib.compress(content)).decode() if is_inline else _name_of_file(content)
    call = f"unpack(globals(), {held!r}, {[] if is_portable else _own_folders()!r})"
    # A file that ends in a plain call is not run to look for options; see host/author.py.
    ending = f"[{variable}] = [{call}]" if takes_options else f"{variable} = {call}"
    source = f"{_HEADING}\nfrom locogym.parcel import unpack\n\n{ending}\n".encode()
    folder = store / hashlib.sha256(source).hexdigest()[:12]
    if not is_inline:
        write_once(folder / held, content)
    return write_once(folder / f"{name}.py", source)


def _name_of_file(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}.pickle"


def write_once(file: Path, content: bytes) -> Path:
    """For a file whose path depends on its content. It appears whole or not at all."""
    if not file.exists():
        partial = file.with_name(f"{file.name}.{uuid.uuid4().hex}")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.replace(file)
        except OSError as error:
            raise UsageError(
                f"cannot write '{file}' ({error.strerror}); put the database elsewhere"
            ) from None
    return file


def _own_folders() -> list[str]:
    folders = dict.fromkeys(Path(entry).absolute() for entry in sys.path)
    is_known = (*LIBRARY_FOLDERS, f"{PACKAGES}/")
    return [str(folder) for folder in folders if folder.is_dir() and not f"{folder}/".startswith(is_known)]


def unpack(namespace: dict[str, Any], held: str, folders: Sequence[str]) -> Any:
    """In the written file, whose globals are `namespace`. It takes the place of __main__."""

    sets: dict[int, object] = {}

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, pid: Any) -> object:
            if pid == _MAIN:
                return namespace
            number, kind, texts = pid
            return sets.setdefault(number, kind(texts))

    sys.path[1:1] = folders
    sys.modules["__main__"] = sys.modules[namespace["__name__"]]
    is_in_file = held.endswith(".pickle")  # base 85 has no full stop
    content = (
        Path(namespace["__file__"]).with_name(held).read_bytes()
        if is_in_file
        else zlib.decompress(base64.b85decode(held))
    )
    unpacker = Unpacker(io.BytesIO(content))
    value = unpacker.load()
    for name, cls in unpacker.load().items():  # for a checkpoint to find by name
        namespace.setdefault(name, cls)
    return value
