"""How jobs, results and errors become bytes."""

import io
import pickle
import traceback
from collections.abc import Mapping
from contextlib import suppress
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


class PackingError(Exception):
    """The value at `position` does not pickle, for the reason `error`."""

    def __init__(self, position: int, error: Exception) -> None:
        self.position, self.error = position, error


def pack_all(values: Mapping[int, object]) -> bytes:
    """As `pack`, but a failure is a `PackingError`, which says what value is at fault."""
    try:
        return pack(values)
    except Exception as error:
        if len(values) > 1:
            for position, value in values.items():
                pack_all({position: value})
        raise PackingError(min(values), error) from None


def unpack(content: bytes, lasting: Mapping[int, object] | None = None) -> Any:
    """The reverse of `pack`, where `lasting` has the object for each number."""
    unpacker = _Unpacker(io.BytesIO(content))
    unpacker.lasting = lasting or {}
    return unpacker.load()


def pack_error(error: BaseException) -> bytes:
    """The error with its type, its notes and its traceback as text, even if it does not pickle."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    error.add_note(f"Traceback on the worker:\n{frames.rstrip()}")
    kind, text, notes = type(error), str(error), {"__notes__": error.__notes__}
    # An error's __init__ may not take its args, and its attributes may not pickle.
    for attempt in (error, (kind, error.args, vars(error)), (kind, (text,), notes)):
        with suppress(Exception):
            twin = unpack_error(content := pack(attempt))
            if (type(twin), str(twin), twin.__notes__) == (kind, text, error.__notes__):
                return content
    return pack((RuntimeError, (f"{kind.__name__}: {text}",), notes))


def unpack_error(content: bytes) -> BaseException:
    """The reverse of `pack_error`."""
    if isinstance(packed := unpack(content), BaseException):
        return packed
    kind, arguments, attributes = packed
    error = kind.__new__(kind)
    error.args = arguments
    vars(error).update(attributes)
    return error
