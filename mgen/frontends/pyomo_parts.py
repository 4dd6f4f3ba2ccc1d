"""The components of a Pyomo model that are understood. Any other is refused by name."""

from typing import Any

from pyomo.core import Block, Constraint, Objective, Suffix, Var
from pyomo.core.base.block import BlockData

# These say nothing by themselves: they count only through the constraints that use them.
_PASSIVE = {
    *("Set", "SetOf", "RangeSet", "ContinuousSet", "Param", "Expression", "ExternalFunction"),
    *("BooleanVar", "Port", "Connector", "BuildAction", "BuildCheck"),
}
_REMEDIES = {
    "Disjunct": "gdp.bigm",
    "Disjunction": "gdp.bigm",
    "LogicalConstraint": "core.logical_to_linear",
    "Complementarity": "mpec.simple_disjunction",
    "Arc": "network.expand_arcs",
    "DerivativeVar": "dae.finite_difference",
    "Integral": "dae.finite_difference",
}


class Parts:
    """What is active in a model or block, and in its active sub-blocks.

    The given block itself is read even if it is deactivated, which only hides it from its parent.

    Attributes
    ----------
    constraints, variables : list
        In Pyomo's order, and each once, whatever references there are to it.
    """

    def __init__(self, model: Any) -> None:
        if not isinstance(model, BlockData):
            raise TypeError(f"the model must be a Pyomo model or block, not {type(model).__name__}")
        if not model.parent_component().is_constructed():
            raise ValueError("the model is abstract: pass model.create_instance(data)")
        blocks, waiting = {}, [model]
        while waiting:
            if id(block := waiting.pop()) not in blocks:
                blocks[id(block)] = block
                _check_components(block)
                waiting += reversed(active_in(block, Block))
        self.constraints, self.variables, self._objectives = (
            list({id(x): x for block in blocks.values() for x in active_in(block, kind)}.values())
            for kind in (Constraint, Var, Objective)
        )

    def only_objective(self) -> Any:
        """The active objective, or None."""
        if len(self._objectives) > 1:
            raise ValueError(f"the model has {len(self._objectives)} active objectives: keep one")
        return self._objectives[0] if self._objectives else None


def active_in(block: Any, kind: type) -> list[Any]:
    """The active members of this kind that lie directly in the block."""
    # With active=True, Pyomo would list nothing at all for a deactivated block.
    return [each for each in block.component_data_objects(kind, descend_into=False) if each.active]


def _check_components(block: Any) -> None:
    for kind in block.collect_ctypes(descend_into=False) - {Block, Constraint, Objective, Var}:
        name = kind.__name__
        if name in _PASSIVE and kind.__module__.startswith("pyomo."):
            continue
        for member in active_in(block, kind):
            if kind is not Suffix:
                remedy = _REMEDIES.get(name)
                raise ValueError(
                    f"the model has an active {name}, {member.name}: transform it to linear "
                    "constraints"
                    + (f", as pyo.TransformationFactory({remedy!r}) does" if remedy else "")
                )
            if member.local_name == "sosno" and len(member):
                raise ValueError(
                    f"the Suffix {member.name} declares special ordered sets: write them as linear "
                    "constraints"
                )
