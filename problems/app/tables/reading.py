"""From a file's name to its table."""

import codecs
import os
from pathlib import Path

from pandas.io.common import get_handle

from .delimited import read_delimited
from .frames import read_parquet
from .libsvm import SparseTable, is_libsvm, read_libsvm
from .options import ReadOptions
from .table import Table

MAX_BYTES = 1_000_000_000
_WORKBOOKS, _PARQUET = {".xlsx", ".xlsm"}, {".parquet", ".pq"}
_LIBSVM, _DELIMITED = {".libsvm", ".svm", ".svmlight"}, {".csv", ".tsv"}
_OTHER_SHEETS = {".xls", ".xlsb", ".ods", ".numbers"}
_COMPRESSED = {".gz", ".bz2", ".xz", ".zip", ".zst"}


def read_table(
    path: str | os.PathLike[str], options: ReadOptions | None = None
) -> Table | SparseTable:
    """Read a CSV, TSV, Excel, Parquet or LIBSVM file. Its suffixes name the format and packing.

    Raises ValueError, with the place, for a file that is damaged or can be read in two ways.
    """
    options, source = options or ReadOptions(), str(path)
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    kind = next((suffix for suffix in reversed(suffixes) if suffix not in _COMPRESSED), "")
    if kind in _OTHER_SHEETS:
        raise ValueError(f"{source}: {kind} files are not read. Save it as .xlsx or .csv")
    table: Table | SparseTable
    if kind in _WORKBOOKS:
        from .workbook import read_workbook  # openpyxl is slow to import

        table = read_workbook(source, _unpack(path), options, MAX_BYTES)
    elif kind in _PARQUET:
        table = read_parquet(source, _unpack(path), options.decimal)
    else:
        content = _unpack(path)
        text = _decode(source, content, options.encoding)
        if kind in _LIBSVM or (
            kind not in _DELIMITED and not options.separator and is_libsvm(text)
        ):
            table = read_libsvm(source, text)
        else:
            utf8 = memoryview(content)[3 * content.startswith(codecs.BOM_UTF8) :]
            is_utf8 = options.encoding == ReadOptions.encoding
            table = read_delimited(source, text, options, utf8 if is_utf8 else None)
    if not len(table):
        raise ValueError(f"{source} has a header, but no rows")
    return table


def _unpack(path: str | os.PathLike[str]) -> bytes:
    size, parts = Path(path).stat().st_size, []
    if size <= MAX_BYTES:
        try:
            # An absolute path, so that pandas cannot take it for an address.
            with get_handle(
                Path(path).absolute(), "rb", compression="infer", is_text=False
            ) as file:
                size = 0
                while size <= MAX_BYTES and (part := file.handle.read(2**26)):
                    parts.append(part)
                    size += len(part)
        except Exception as error:  # each decompressor has errors of its own
            raise ValueError(f"{path} cannot be read: {error}") from None
    if size > MAX_BYTES:
        raise ValueError(f"{path} holds more than {MAX_BYTES:,} bytes")
    return b"".join(parts)


def _decode(source: str, content: bytes, encoding: str) -> str:
    advice = "Save it as UTF-8, give --encoding, or give it the suffix of its format"
    try:
        text = content.decode(encoding)
    except LookupError:
        raise ValueError(f"there is no text encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{source}, line {line}: not {error.encoding} text. {advice}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{source}, line {line}: a zero byte, so this is not text. {advice}")
    return text
