"""BPPLIB's instance files."""

import os

import numpy as np

import mgen

from ..shared.instance_file import InstanceFile

_MAX_ITEMS = 10_000_000
_MAX_DEMAND = 10**12


def read_bpplib(path: str | os.PathLike[str]) -> tuple[mgen.Floats, float, mgen.Floats]:
    """The widths, the roll and the demand, from either of BPPLIB's formats.

    Both start with a count and the capacity. Then each line holds a weight, or a weight and its
    demand.
    """
    file = InstanceFile(path)
    file.skip_title()
    announced, capacity = file.header(2, "the count and the capacity")
    count = file.integer(announced, "the count", 1, _MAX_ITEMS)
    roll = file.real(capacity, "the capacity")
    widths: list[float] = []
    demand, n_words = [], 0
    while len(widths) < count:
        words = file.next(f"item {len(widths) + 1} of {count}")
        n_words = n_words or len(words)
        if n_words <= 2 and len(words) != n_words:
            what = "one weight" if n_words == 1 else "a weight and a demand"
            raise file.error(f"expected {what}, as on the first item's line")
        has_demand = n_words == 2
        for word in words[:1] if has_demand else words:
            widths.append(file.real(word, "a weight"))
            demand.append(file.integer(words[1], "a demand", 0, _MAX_DEMAND) if has_demand else 1)
            if not 0 < widths[-1] <= roll:
                raise file.error(f"the weight {word} is not between 0 and the capacity {capacity}")
    too_many = f"the header announces only {count} items"
    if len(widths) > count:
        raise file.error(too_many)
    file.end(too_many)
    return np.array(widths), roll, np.array(demand, dtype=float)
