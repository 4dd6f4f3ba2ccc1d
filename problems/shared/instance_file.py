"""The line reading that all instance formats share."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

MAX_FILE_BYTES = 2_000_000_000
NOT_UTF8 = "this is not UTF-8 text: unpack it, or save it as UTF-8"
_NUMBER = re.compile(r"[+-]?\.?\d")
_UNDECODED = re.compile("[\ufffd\0]")
_LONGEST_QUOTE = 30


class InstanceFile:
    """A text file as lines of words, whose errors are ValueErrors that name the file and line.

    A byte order mark, any kind of line end, tabs, blank lines and comments make no difference.
    The text must be UTF-8, except within comments. Every way of reading (`for words in file`,
    `next`, `header`, `words`) goes on from where the last one stopped::

        file = InstanceFile(path)
        file.skip_title()
        count = file.integer(file.header(1, "the count")[0], "the count", 1, 10**6)
        sizes = [file.real(word, "a size") for word in file.words(count, "size")]
        file.end(f"the header announces only {count} sizes")

    Give each size in a header its `most`, and allocate only for what has been read. An absurd
    or truncated file is then refused at once.

    Parameters
    ----------
    comment : a regular expression for what is cut out of each line
    separators : characters that count as spaces
    """

    def __init__(
        self, path: str | os.PathLike[str], *, comment: str = "[#%].*", separators: str = ",;"
    ) -> None:
        self.path = path
        self.number = 0  # of the line read last
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path}: an instance file has at most {MAX_FILE_BYTES:,} bytes")
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        self._lines = enumerate(text.split("\n"), 1)
        self._comment = re.compile(comment)
        self._spaces = str.maketrans(separators, " " * len(separators))
        self._unread: list[str] = []

    def __iter__(self) -> Iterator[list[str]]:
        return self

    def __next__(self) -> list[str]:
        if self._unread:
            words, self._unread = self._unread, []
            return words
        for number, line in self._lines:
            content = self._comment.sub("", line)
            if words := content.translate(self._spaces).split():
                self.number = number
                if _UNDECODED.search(content):
                    raise self.error(NOT_UTF8)
                return words
        raise StopIteration

    def error(self, fault: str) -> ValueError:
        """An error at the line read last, for the caller to raise."""
        return ValueError(f"{self.path}, line {max(self.number, 1)}: {fault}")

    def skip_title(self) -> None:
        """Pass over the lines before the first that starts with a number."""
        self._unread = next((words for words in self if _NUMBER.match(words[0])), [])

    def next(self, what: str) -> list[str]:
        """The words of the next line, which should hold `what`."""
        for words in self:
            return words
        raise self.error(f"the file ends before {what}")

    def header(self, count: int, what: str) -> list[str]:
        """`count` words from one line or several. A remark may follow the last, but no number."""
        words: list[str] = []
        while len(words) < count:
            words += self.next(f"all of {what}" if words else what)
        if len(words) > count and _NUMBER.match(words[count]):
            raise self.error(f"too many numbers for {what}: expected {count}")
        return words[:count]

    def words(self, count: int, what: str) -> Iterator[str]:
        """`count` words however the lines are broken, with `number` at each one's line."""
        done = 0
        while done < count:
            words = self.next(f"{what} {done + 1} of {count}")
            self._unread = words[count - done :]
            yield from words[: count - done]
            done += len(words)

    def end(self, fault: str) -> None:
        """Raise `fault` if any word is left."""
        for _ in self:
            raise self.error(fault)

    def integer(self, word: str, what: str, least: int, most: int) -> int:
        """The word as an integer from `least` to `most`. It may be spelled 3.0 or 1e3."""
        value = self.real(word, what)
        if not (value.is_integer() and least <= value <= most):
            shown = word[:_LONGEST_QUOTE]
            raise self.error(f"{what} must be an integer from {least} to {most}, not {shown}")
        return int(value)

    def real(self, word: str, what: str) -> float:
        """The word as a finite number."""
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{what} must be a finite number, not {word[:_LONGEST_QUOTE]!r}")
        return value
