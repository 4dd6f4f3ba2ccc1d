"""What a user can say about a file."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to the reader. `expected_names` help it to recognise a header."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    encoding: str = "utf-8-sig"
    expected_names: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        separator = self.separator
        if separator is not None and (len(separator) != 1 or not separator.isascii()):
            raise ValueError(f"the separator must be one ASCII character, not {separator!r}")
        if separator in ('"', "\n", "\r"):
            raise ValueError(f"{separator!r} cannot separate fields")
