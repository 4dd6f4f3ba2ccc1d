"""The parts of a CVXPY problem that are understood. Any other is refused by name."""

import copy
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
from cvxpy.atoms.atom import Atom

_CONSTRAINTS = {
    *("Equality", "Zero", "Inequality", "NonNeg", "NonPos", "SOC", "RSOC", "PSD", "ExpCone"),
    *("PowCone3D", "PowConeND", "RelEntrConeQuad", "OpRelEntrConeQuad", "FiniteSet"),
}
_SIGNS = {"nonneg", "nonpos", "pos", "neg", "bounds"}
_STRUCTURES = {"symmetric", "diag", "PSD", "NSD", "sparsity"}
COMPLEX, DISCRETE = {"complex", "imag", "hermitian"}, {"boolean", "integer"}


def check_parts(problem: cp.Problem, outputs: Any, owner: str, attributes: set[str]) -> None:
    """Refuse what `owner` would not model. It takes these `attributes` besides the usual ones."""
    listed = set(map(id, problem.constraints))
    for part in _parts([problem.objective, *problem.constraints, outputs]):
        kind = type(part).__name__
        if isinstance(part, cp.Constraint):
            if kind not in _CONSTRAINTS or not type(part).__module__.startswith("cvxpy."):
                raise ValueError(f"{owner} does not understand a constraint of kind {kind}")
            if kind == "FiniteSet" and not (attributes >= DISCRETE and id(part) in listed):
                place = "inside an expression" if attributes >= DISCRETE else "since it needs duals"
                raise ValueError(f"{owner} cannot take a FiniteSet {place}")
        elif isinstance(part, cp.Variable):
            _check_variable(part, owner, attributes)
    for parameter in problem.parameters() + outputs.parameters():
        if (parameter.value if parameter.sparse_idx is None else parameter.value_sparse) is None:
            raise ValueError(f"parameter {parameter.name()} has no value, and is read only now")


def discrete_part(problem: cp.Problem, outputs: Any) -> str | None:
    """What to call a part that makes the problem discrete, if there is one."""
    for variable in problem.variables() + outputs.variables():
        if _attributes(variable) & DISCRETE:
            return f"the integer variable {variable.name()}"
    return "a FiniteSet" if cp.FiniteSet in map(type, problem.constraints) else None


def frozen(expression: Any) -> Any:
    """A copy in the same variables, which later changes to parameters and arrays do not reach."""
    if isinstance(expression, cp.Variable):
        return expression
    if not expression.variables():
        return cp.Constant(copy.deepcopy(expression.value))
    data = expression.get_data() or []
    inner = [item for item in data if isinstance(item, cp.Expression)]
    if not isinstance(expression, Atom) or any(item.variables() for item in inner):
        if any(part.parameters() for part in [expression, *inner]):
            raise ValueError(
                f"the cost has a parameter inside {type(expression).__name__}: pass its value"
            )
        return expression
    arguments = [frozen(argument) for argument in expression.args]
    if not any(item.parameters() for item in inner):
        return expression.copy(arguments)
    data = [frozen(item) if isinstance(item, cp.Expression) else item for item in data]
    return type(expression)(*arguments, *data)


def _check_variable(variable: cp.Variable, owner: str, allowed: set[str]) -> None:
    attributes = _attributes(variable)
    if unknown := attributes - _SIGNS - _STRUCTURES - allowed:
        reason = ", since it needs duals: give it bounds instead" if unknown & DISCRETE else ""
        raise ValueError(
            f"{owner} cannot take the {min(unknown)} variable {variable.name()}{reason}"
        )
    is_partly_discrete = any(
        variable.attributes[name] is not True for name in attributes & DISCRETE
    )
    if is_partly_discrete and (structure := attributes & _STRUCTURES):
        raise ValueError(
            f"{owner} cannot take the {min(structure)} variable {variable.name()} with a list of "
            "integer entries. State its structure by constraints"
        )


def _attributes(variable: cp.Variable) -> set[str]:
    return {name for name, on in variable.attributes.items() if on is not None and on is not False}


def _parts(roots: list[Any]) -> Iterator[Any]:
    """Every node once, also those of the problems and constraints inside an expression."""
    waiting, seen = list(roots), set()
    while waiting:
        if id(part := waiting.pop()) not in seen:
            seen.add(id(part))
            yield part
            waiting += part if isinstance(part, list) else part.args
