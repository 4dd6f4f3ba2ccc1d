"""Writing files safely."""

import os
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# A writer locks its draft, and the system lifts the lock when the writer dies. Windows needs no
# lock, since it refuses to delete or rename an open file.
_HAS_LOCKS = sys.platform != "win32"
if _HAS_LOCKS:
    import fcntl


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block has ended without an error.

    It is written as a hidden draft and renamed, so that a kill leaves the old file whole. The next
    write into that folder removes the drafts of killed writers.
    """
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe must stay one
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    prefix = f".{target.name[:50]}"
    _remove_abandoned_drafts(target.parent, prefix)
    draft = target.with_name(f"{prefix}.mgen-draft.{secrets.token_hex(6)}")
    try:
        with _open_locked(draft) as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if not _HAS_LOCKS:
                file.close()
            os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # it was renamed, or never made
            draft.unlink()


def _open_locked(draft: Path) -> BinaryIO:
    while True:
        file = open(draft, "xb")  # noqa: SIM115  (the caller closes it)
        if _HAS_LOCKS:
            with suppress(OSError):  # on a file system without locks, no draft is removed
                fcntl.flock(file, fcntl.LOCK_EX)
        if draft.exists():
            return file
        file.close()  # another writer took it for abandoned, just before it was locked


def _remove_abandoned_drafts(folder: Path, prefix: str) -> None:
    # Version 0.2 did not mark its drafts, so only those of the same target can be recognised.
    is_draft = re.compile(rf"(\..*\.mgen-draft|{re.escape(prefix)})\.[0-9a-f]{{12}}").fullmatch
    with suppress(OSError):  # a folder can be writable and yet not readable
        for name in filter(is_draft, os.listdir(folder)):
            with suppress(OSError):  # its writer is alive, or it is another user's
                _remove_if_unlocked(folder / name)


def _remove_if_unlocked(draft: Path) -> None:
    if not _HAS_LOCKS:
        draft.unlink()
    elif draft.is_file():
        with open(draft, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()
