"""A model in an LP or MPS file, with its blocks in a GCG .dec file."""

import gzip
import os
import zlib
from pathlib import Path

import mgen

from ..shared.instance_file import MAX_FILE_BYTES
from .dec_file import read_row_blocks
from .lp_file import read_lp
from .mps_file import read_mps

_READERS = {".lp": read_lp, ".mps": read_mps}


def read_model(path: str | os.PathLike[str], dec: str | os.PathLike[str]) -> mgen.BlockModel:
    """Read an .lp or .mps file, gzipped or not, and the .dec file that names its blocks' rows."""
    path = Path(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _READERS:
        raise ValueError(f"{path}: the name must end in .lp or .mps, with or without .gz")
    builder = _READERS[suffix](path, _read_text(path))
    return builder.build(read_row_blocks(dec, list(builder.rows)))


def _read_text(path: Path) -> str:
    too_long = ValueError(f"{path}: a model file has at most {MAX_FILE_BYTES:,} characters")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise too_long
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}") from None
    if len(text) > MAX_FILE_BYTES:
        raise too_long
    return text
