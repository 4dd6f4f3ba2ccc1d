"""The Dantzig-Wolfe reformulation of a model, and the way back to its variables."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.master import Block
from mgen.contracts.row import Candidate
from mgen.contracts.tolerances import without_rounding
from mgen.decomposition.blocks import identical_blocks
from mgen.decomposition.linking import separated
from mgen.decomposition.model import BlockModel
from mgen.decomposition.oracles import Memory, MipBlock, block_oracle
from mgen.integer.integrality import groups_of
from mgen.lp.claims import ACCURATE
from mgen.lp.mip import MixedIntegerProgram
from mgen.masters.linear import LinearMaster
from mgen.masters.variable import variables_in

_COLUMNS_A_ROUND = 100


class Reformulation:
    """One oracle and one convexity row for each kind of block.

    Attributes
    ----------
    parts : Separated
    oracles : list of PricingOracle
    """

    def __init__(self, model: BlockModel) -> None:
        self.model = model
        self.parts = parts = separated(model)
        self._kinds = identical_blocks(parts)
        self._rows = np.flatnonzero(parts.row_blocks < 0)
        self._ordinary = np.flatnonzero(parts.variable_blocks < 0)
        linking = parts.region.matrix[self._rows].tocsc()
        is_branched = parts.region.is_integer & ~parts.is_copy
        memory: Memory = {}
        self.oracles: list[Any] = [
            block_oracle(
                parts.region.part(rows, copies[0]),
                parts.costs[copies[0]],
                linking[:, copies[0]].tocsr(),
                is_branched[copies[0]],
                max(_COLUMNS_A_ROUND // len(self._kinds), 3),
                memory,
            )
            for rows, copies in self._kinds
        ]

    @property
    def n_mips(self) -> int:
        """How many of the oracles solve a MIP."""
        return sum(
            isinstance(o, MipBlock) and bool(o.region.is_integer.any()) for o in self.oracles
        )

    def master(self, seconds: float) -> LinearMaster | None:
        """A master that starts from the duals of the model's own LP. None if that is unbounded."""
        is_unbounded, duals = self._compact_duals(seconds)
        if is_unbounded:
            return None
        region = self.parts.region.part(self._rows, self._ordinary)
        return LinearMaster(
            region.row_lower,
            region.row_upper,
            maximize=self.model.maximize,
            blocks=[Block(len(copies)) for _, copies in self._kinds],
            variables=variables_in(region, self.parts.costs[self._ordinary]),
            initial_duals=duals,
            offset=self.model.offset,
        )

    def values(self, pairs: Sequence[tuple[Column, float]], ordinary: Any, whole: bool) -> Floats:
        """Those of `parts`. Copies of a block take one point each, or else their mean."""
        values, terms = np.zeros((2, len(self.parts.costs)))
        values[self._ordinary] = ordinary
        groups = groups_of([column for column, _ in pairs]).tolist()
        mixtures: dict[tuple[int, int], list[tuple[Floats, float]]] = {}  # by block and group
        for (column, weight), group in zip(pairs, groups, strict=True):
            if column.is_ray:
                first_copy = self._kinds[column.block][1][0]
                values[first_copy] += weight * column.payload
                terms[first_copy] += weight * np.abs(column.payload)
            else:
                key = column.block, group if whole else 0
                mixtures.setdefault(key, []).append((column.payload, weight))
        n_used = [0] * len(self._kinds)
        for (block, _), mixture in mixtures.items():
            points, weights = map(np.array, zip(*mixture, strict=True))
            first, n_used[block] = n_used[block], n_used[block] + round(weights.sum())
            copies, shares = self._kinds[block][1][first : n_used[block]], weights / weights.sum()
            values[copies] += shares @ points
            terms[copies] += shares @ np.abs(points)
        return without_rounding(values, terms, ACCURATE)

    @property
    def has_copies(self) -> bool:
        """Whether any blocks are identical."""
        return any(len(copies) > 1 for _, copies in self._kinds)

    def candidate(self, values: Floats) -> Candidate:
        """A solution in the variables of `parts`, as columns."""
        columns = [
            oracle.column(values[variables]).replace(block=block)
            for block, (oracle, (_, copies)) in enumerate(
                zip(self.oracles, self._kinds, strict=False)
            )
            for variables in copies
        ]
        objective = float(self.parts.costs @ values) + self.model.offset
        return Candidate(objective, columns, np.ones(len(columns)), values[self._ordinary])

    def _compact_duals(self, seconds: float) -> tuple[bool, Floats | None]:
        """Solve the LP relaxation, in which the copies of a block can be added up to one."""
        parts = self.parts
        rows = np.concatenate([self._rows, *(rows for rows, _ in self._kinds)])
        variables = np.concatenate([self._ordinary, *(copies[0] for _, copies in self._kinds)])
        n_copies = [1, *(len(copies) for _, copies in self._kinds)]
        row_counts = np.repeat(n_copies, [len(self._rows), *(len(own) for own, _ in self._kinds)])
        counts = np.repeat(n_copies, [len(self._ordinary), *(c.shape[1] for _, c in self._kinds)])
        region = parts.region.part(rows, variables)
        merged = region.relaxed().replace(
            row_lower=region.row_lower * row_counts,
            row_upper=region.row_upper * row_counts,
            lower=region.lower * counts,
            upper=region.upper * counts,
        )
        costs = parts.costs[variables] * (-1 if self.model.maximize else 1)
        try:
            deadline = time.perf_counter() + seconds
            answer = MixedIntegerProgram(merged).solve_linear(costs, merged, deadline)
        except TimeoutError:  # the duals were only a guess
            return False, None
        if answer is None or answer.status != "optimal":
            return answer is not None and answer.status == "unbounded", None
        return False, answer.duals[: len(self._rows)]
