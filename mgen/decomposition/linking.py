"""Rewrite a model so that no variable belongs to two blocks."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Flags, Floats, Indices
from mgen.decomposition.model import BlockModel
from mgen.lp.polyhedron import Polyhedron
from mgen.lp.refinement import can_grow


class Separated(NamedTuple):
    """A model whose first variables are the original ones, and whose others are copies.

    The blocks of rows and variables are counted from 0, with −1 for the master.
    """

    region: Polyhedron
    costs: Floats
    row_blocks: Indices
    variable_blocks: Indices
    is_copy: Flags


def separated(model: BlockModel) -> Separated:
    """Move each linking variable to the master, tied by a row to a copy in each of its blocks.

    An integer variable that can grow without end is treated alike. The master then keeps it
    whole, which a mixture of its block's points and rays would not.
    """
    region, n_variables = model.region, len(model.costs)
    entries = region.matrix.tocoo()
    labels = np.where(np.diff(region.matrix.indptr) > 0, model.row_blocks, -1)
    row_blocks = np.unique(np.r_[-1, labels], return_inverse=True)[1][1:] - 1
    in_block = row_blocks[entries.row] >= 0
    codes = row_blocks[entries.row[in_block]] * n_variables + entries.col[in_block]
    pairs, entry_pairs = np.unique(codes, return_inverse=True)
    blocks, variables = np.divmod(pairs, max(n_variables, 1))

    is_moved = np.bincount(variables, minlength=n_variables) > 1
    apart = Polyhedron(  # each block with its own copies, which the other blocks do not bound
        sparse.csr_array(
            (entries.data[in_block], (entries.row[in_block], entry_pairs)),
            shape=(len(row_blocks), len(pairs)),
        ),
        np.where(row_blocks >= 0, region.row_lower, -np.inf),
        np.where(row_blocks >= 0, region.row_upper, np.inf),
        region.lower[variables],
        region.upper[variables],
        region.is_integer[variables],
    )
    is_moved |= can_grow(apart, apart.is_integer & ~is_moved[variables])
    is_copied = is_moved[variables]
    originals, copies = variables[is_copied], n_variables + np.arange(is_copied.sum())
    variable_blocks = np.full(n_variables, -1)
    variable_blocks[variables[~is_copied]] = blocks[~is_copied]

    variables[is_copied] = copies
    columns = entries.col.astype(np.int64)
    columns[in_block] = variables[entry_pairs]
    ties, ones = len(row_blocks) + np.arange(len(copies)), np.ones(len(copies))
    matrix = sparse.csr_array(
        (
            np.r_[entries.data, ones, -ones],
            (np.r_[entries.row, ties, ties], np.r_[columns, copies, originals]),
        ),
        shape=(len(row_blocks) + len(copies), n_variables + len(copies)),
    )
    sources = np.r_[np.arange(n_variables), originals]
    sides = np.r_[region.row_lower, 0 * ones], np.r_[region.row_upper, 0 * ones]
    domains = region.lower[sources], region.upper[sources]
    return Separated(
        Polyhedron(matrix, *sides, *domains, region.is_integer[sources]),
        np.r_[model.costs, 0 * ones],
        np.r_[row_blocks, np.full(len(copies), -1)],
        np.r_[variable_blocks, blocks[is_copied]],
        np.arange(len(sources)) >= n_variables,
    )
