"""Find the blocks of a model that are identical."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Indices
from mgen.decomposition.linking import Separated


def identical_blocks(model: Separated) -> list[tuple[Indices, Indices]]:
    """For each kind of block, the rows of its first copy, and all variables as (n_copies, size).

    Copies have the same rows in the same order, while their variables may come in any.
    """
    region, n_blocks = model.region, int(model.row_blocks.max(initial=-1)) + 1
    rows = model.row_blocks.argsort(kind="stable")
    row_starts = model.row_blocks[rows].searchsorted(np.arange(n_blocks + 1))
    # Master rows keep their place, and each block's rows are numbered as if it came first.
    places = np.arange(len(rows))
    places[row_starts[0] :] -= np.repeat(row_starts[:-1], np.diff(row_starts)) - row_starts[0]
    sorted_rows = region.matrix[rows].tocsc()
    matrix = sparse.csc_array(
        (sorted_rows.data, places[sorted_rows.indices], sorted_rows.indptr), sorted_rows.shape
    )

    traits = np.array([model.costs, region.lower, region.upper, region.is_integer, model.is_copy])
    mixers = np.random.default_rng(0).random(len(rows))
    in_own_rows = np.where(np.arange(len(rows)) < row_starts[0], 0.0, mixers) @ matrix
    variables = np.lexsort([mixers @ matrix, *traits, in_own_rows, model.variable_blocks])
    starts = model.variable_blocks[variables].searchsorted(np.arange(n_blocks + 1))
    matrix, traits = matrix[:, variables], traits[:, variables] + 0.0

    kinds: dict[tuple[bytes, ...], tuple[Indices, list[Indices]]] = {}
    for (start, end), row_range in zip(pairwise(starts), pairwise(row_starts), strict=True):
        own_rows, pointers = rows[slice(*row_range)], matrix.indptr[start : end + 1]
        entries = slice(pointers[0], pointers[-1])
        parts = (
            *(
                traits[:, start:end],
                np.diff(pointers),
                matrix.indices[entries],
                matrix.data[entries],
            ),
            *(region.row_lower[own_rows], region.row_upper[own_rows]),
        )
        key = tuple(part.tobytes() for part in parts)
        kinds.setdefault(key, (own_rows, []))[1].append(variables[start:end])
    return [(own_rows, np.array(copies)) for own_rows, copies in kinds.values()]
