"""A Pyomo model with its blocks marked, read into a `BlockModel`."""

from collections.abc import Iterable, Mapping
from typing import Any

from pyomo.core import Block, Constraint, maximize
from pyomo.core.base.block import BlockData
from pyomo.core.base.indexed_component import IndexedComponent

from mgen.decomposition.model import BlockModel
from mgen.frontends.pyomo_arrays import LinearReader, members
from mgen.frontends.pyomo_parts import Parts, active_in


def read_blocks(model: Any, blocks: Any) -> tuple[BlockModel, list[Any]]:
    """The arrays, and the Pyomo variables in their order. `blocks` is as for `solve_model`."""
    parts = Parts(model)
    constraints, objective = parts.constraints, parts.only_objective()
    if blocks is None:
        blocks = active_in(model, Block)
    elif isinstance(blocks, Mapping):
        blocks = blocks.values()
    elif isinstance(blocks, IndexedComponent | str) or not isinstance(blocks, Iterable):
        blocks = members(blocks, "blocks")
    row_blocks = dict.fromkeys(map(id, constraints), -1)
    for number, block in enumerate(blocks):
        for constraint in _constraints_in(block):
            if id(constraint) not in row_blocks:
                raise ValueError(
                    f"constraint {constraint} of block {number} is not in the model, or lies in a "
                    "deactivated block"
                )
            if row_blocks[id(constraint)] not in (-1, number):
                raise ValueError(f"constraint {constraint} is in two blocks")
            row_blocks[id(constraint)] = number
    if max(row_blocks.values(), default=-1) < 0:
        raise ValueError(
            "the model has no blocks: put each subproblem's constraints in a pyo.Block, or pass "
            "blocks=[the constraints of one, those of the next, ...]"
        )

    reader = LinearReader()
    numbers = reader.read_constraints(constraints)
    goal = reader.read(0.0 if objective is None else objective.expr, "the objective")
    region, costs = reader.polyhedron(numbers), reader.affine_map([goal])
    arrays = BlockModel(
        costs.matrix.toarray()[0],
        region.matrix,
        region.row_lower,
        region.row_upper,
        list(row_blocks.values()),
        lower=region.lower,
        upper=region.upper,
        integer=region.is_integer,
        maximize=objective is not None and objective.sense == maximize,
        offset=costs.constants[0],
        names=[variable.name for variable in reader.variables],
    )
    return arrays, reader.variables


def _constraints_in(block: Any) -> list[Any]:
    found = []
    for member in members(block, "a block"):
        if isinstance(member, BlockData):
            found += Parts(member).constraints if member.active else []
        elif getattr(member, "ctype", None) is not Constraint:
            raise TypeError(f"a block must hold Pyomo constraints, not {type(member).__name__}")
        elif member.active:
            found.append(member)
    return found
