"""How jobs, results and errors become bytes."""

import io
import pickle
import traceback
from collections.abc import Mapping
from typing import Any

import cloudpickle


class _Packer(cloudpickle.Pickler):
    numbers: Mapping[int, int]

    def persistent_id(self, value: object) -> int | None:
        return self.numbers.get(id(value))


class _Unpacker(pickle.Unpickler):
    lasting: Mapping[int, object]

    def persistent_load(self, number: int) -> object:
        return self.lasting[number]


def pack(value: object, numbers: Mapping[int, int] | None = None) -> bytes:
    """Pickle, with lambdas and closures. An object whose id is in `numbers` becomes that number."""
    if not numbers:
        return cloudpickle.dumps(value)
    packer = _Packer(file := io.BytesIO())
    packer.numbers = numbers
    packer.dump(value)
    return file.getvalue()


def unpack(content: bytes, lasting: Mapping[int, object] | None = None) -> Any:
    """The reverse of `pack`, where `lasting` has the object for each number."""
    unpacker = _Unpacker(io.BytesIO(content))
    unpacker.lasting = lasting or {}
    return unpacker.load()


def pack_error(error: BaseException) -> bytes:
    """The error with its type, its notes and its traceback as text, even if it does not pickle."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    error.add_note(f"Traceback on the worker:\n{frames.rstrip()}")
    notes = {"__notes__": error.__notes__}
    attempts = (
        error,
        _Rebuilt(type(error), error.args, vars(error)),  # its __init__ may not take its args
        _Rebuilt(type(error), (str(error),), notes),
    )
    for attempt in attempts:
        try:
            twin = unpack(content := pack(attempt))
            if (type(twin), str(twin), twin.__notes__) == (
                type(error),
                str(error),
                error.__notes__,
            ):
                return content
        except Exception:
            continue
    return pack(_Rebuilt(RuntimeError, (f"{type(error).__name__}: {error}",), notes))


class _Rebuilt:
    """Unpickles as an error of this type, without a call of its __init__."""

    def __init__(self, kind: type, arguments: tuple[Any, ...], attributes: dict[str, Any]) -> None:
        self.contents = kind, arguments, attributes

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self.contents


def _rebuild(kind: Any, arguments: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    vars(error).update(attributes)
    return error
