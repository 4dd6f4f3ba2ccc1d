"""An LP or MIP that is solved for many objectives, and whose every point is checked."""

import math
import time
from typing import Any, NamedTuple

import highspy
import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.errors import MasterError
from mgen.contracts.tolerances import Tolerances
from mgen.lp import claims, highs
from mgen.lp.highs import ModelStatus
from mgen.lp.polyhedron import Polyhedron
from mgen.lp.refinement import LinearSolution, can_grow, solve_checked
from mgen.lp.scaling import cost_unit, units_of

_MIP_OPTIONS: dict[str, Any] = {
    "presolve": "choose",
    "primal_feasibility_tolerance": highs.ROBUST_TOLERANCE,
    "dual_feasibility_tolerance": highs.ROBUST_TOLERANCE,
    "mip_abs_gap": 0.0,
    "mip_improving_solution_save": True,
    # Their fixed cost outweighs the search on a model that is solved many times.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_allow_restart": False,
}
_UNBOUNDED = (ModelStatus.kUnbounded, ModelStatus.kUnboundedOrInfeasible)
_FAR = 1e9  # for a scaled side or bound
_MOST_NODES = 500  # of a short search


class Found(NamedTuple):
    """Feasible points, best first, and a lower bound: −inf if there is none, inf if infeasible."""

    points: list[Floats]
    bound: float


class MixedIntegerProgram:
    """The points of `region`, on one kept and scaled HiGHS model with these further options."""

    def __init__(self, region: Polyhedron, **options: Any) -> None:
        self.region, self._units = region, units_of(region)
        self._is_mip = bool(region.is_integer.any())
        self._options = _MIP_OPTIONS | options if self._is_mip else {}
        if self._is_mip and _may_have_near_ties(region):
            self._options["presolve"] = "off"
        self._everything = np.arange(len(region.lower))
        self._model: highspy.Highs | None = None
        # A limit on work, not on time: a step ends wherever HiGHS asks whether to go on.
        self.max_steps = math.inf
        self._loaded = region  # whose sides and bounds the model has

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_model": None}  # it cannot be pickled, so a copy builds its own

    def minimize(
        self, costs: Floats, cell: Polyhedron, deadline: float, gap: float = 0.0
    ) -> Found | None:
        """Search `cell`, the region with other sides or bounds. None if it may be unbounded.

        HiGHS accepts 1e-7 as 0 beside a big M, and 43,000,001 as at most 43,000,000. Where its
        best point fails the check, that point is cut off by branching, and the search goes on.
        """
        cells, points, bound = [(cell, -math.inf)], [], math.inf
        try:
            if not self._is_mip:
                return self._minimize_linear(costs, cell, deadline)
            while cells:
                cell, _ = cells[-1]
                if (found := self.search(costs, cell, deadline, gap)) is None:
                    return None
                repaired = [feasible_point(cell, costs, raw, deadline) for raw in found.points[:1]]
                points += [point for point in repaired if point is not None]
                others = map(cell.rounded, found.points[1:])
                points += [point for point in others if not claims.solution_fault(cell, point)]
                least = max(found.bound, cells.pop()[1])
                if not repaired or _keeps_value(costs, found.points[0], repaired[0]):
                    bound = min(bound, least)
                elif least < min((costs @ point for point in points), default=math.inf):
                    cells += [(part, least) for part in _parts_without(cell, found.points[0])]
        except TimeoutError:
            bound = min([bound, *(least for _, least in cells)])
        points.sort(key=costs.__matmul__)
        return Found(points, min([bound, *(float(costs @ point) for point in points[:1])]))

    def search(
        self, costs: Floats, cell: Polyhedron, deadline: float, gap: float, cutoff: float = math.inf
    ) -> Found | None:
        """HiGHS's answer, whose points are not checked.

        Beside a limit such as 1e15, its presolve can lose feasible points. So it first solves
        without the far limits, which settles the matter unless they bind.
        """
        (lower, upper), units = cell.limits, np.concatenate(self._units)
        is_far = np.array([-lower, upper]) / units > _FAR
        if (is_far & np.isfinite([lower, upper])).any():
            n_rows = len(cell.row_lower)
            near = np.where(is_far, [[-np.inf], [np.inf]], [lower, upper])
            (row_lower, row_upper), ends = near[:, :n_rows], near[:, n_rows:]
            wider = cell.replace(
                row_lower=row_lower, row_upper=row_upper, lower=ends[0], upper=ends[1]
            )
            found = self._run(costs, wider, deadline, gap, cutoff)
            levels = (
                [np.append(cell.nonzeros @ point, point) for point in found.points] if found else []
            )
            if found is not None and not any(
                (np.array([lower - x, x - upper])[is_far] > 0).any() for x in levels
            ):
                return found
        return self._run(costs, cell, deadline, gap, cutoff)

    def _run(
        self, costs: Floats, cell: Polyhedron, deadline: float, gap: float, cutoff: float
    ) -> Found | None:
        model, unit = self._prepared(costs, cell)
        # Unlike an LP's, a MIP's time limit counts from the start of this run.
        model.setOptionValue("time_limit", max(deadline - time.perf_counter(), 0.0))
        model.setOptionValue("mip_rel_gap", gap)
        model.setOptionValue("objective_bound", cutoff / unit)
        if self.max_steps < math.inf:
            model.cbMipInterrupt.subscribe(self._count_step)
        self._model = None  # and stays so after Ctrl-C, since the model may still run
        highs.run_interruptibly(model)
        self._model, status, info = model, model.getModelStatus(), model.getInfo()
        if status == ModelStatus.kInfeasible:
            return Found([], math.inf)
        if status in _UNBOUNDED:
            return None
        found = []
        if info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible:
            found = [model.getSolution().col_value]
            found += [saved.col_value for saved in model.getSavedMipSolutions()[-2::-1]]
        points = [highs.without_noise(values)[:-1] * self._units.variables for values in found]
        has_bound = status in (ModelStatus.kOptimal, ModelStatus.kTimeLimit)
        return Found(points, unit * info.mip_dual_bound if has_bound else -math.inf)

    def solve_linear(
        self, costs: Floats, cell: Polyhedron, deadline: float, is_guess: bool = False
    ) -> LinearSolution | None:
        """For a region without integer variables. Raises TimeoutError.

        The answer is checked, unless it is an optimum that only serves as a guess.
        """
        try:
            model, unit = self._prepared(costs, cell)
            self._model = None
            status = highs.run(model, deadline)
        except MasterError:
            return solve_checked(cell, costs, deadline)
        self._model = model
        if status == ModelStatus.kOptimal:
            (row_units, units), (values, duals) = self._units, highs.solution_of(model)
            values, duals = cell.rounded(values[:-1] * units), duals * unit / row_units
            answer = LinearSolution("optimal", values, duals)
            if is_guess or not answer.fault(cell, costs, Tolerances.accuracy):
                return answer
        return solve_checked(cell, costs, deadline)

    def _count_step(self, event: Any) -> None:
        self.max_steps -= 1
        event.interrupt(self.max_steps < 0)

    def _minimize_linear(self, costs: Floats, cell: Polyhedron, deadline: float) -> Found | None:
        if (answer := self.solve_linear(costs, cell, deadline)) is None:
            return Found([], -math.inf)
        if answer.status == "optimal":
            return Found([answer.values], float(costs @ answer.values))
        return Found([], math.inf) if answer.status == "infeasible" else None

    def _prepared(self, costs: Floats, cell: Polyhedron) -> tuple[highspy.Highs, float]:
        """The model with these costs, sides and bounds, and the unit of its objective."""
        (row_units, units), count = self._units, len(costs)
        if self._model is None:
            self._model = highs.model_of(self._units.scaled(cell), **self._options)
        elif cell is not (old := self._loaded):
            ends = cell.lower / units, cell.upper / units
            self._model.changeColsBounds(count, self._everything, *ends)
            is_changed = (cell.row_lower != old.row_lower) | (cell.row_upper != old.row_upper)
            for row in is_changed.nonzero()[0].tolist():
                sides = cell.row_lower[row] / row_units[row], cell.row_upper[row] / row_units[row]
                self._model.changeRowBounds(row, *sides)
        self._loaded, unit = cell, cost_unit(costs * units)
        self._model.changeColsCost(count, self._everything, costs * units / unit)
        return self._model, unit


def feasible_point(
    region: Polyhedron,
    costs: Floats,
    values: Floats,
    deadline: float = math.inf,
    tolerance: float = Tolerances.feasibility,
) -> Floats | None:
    """`values` rounded. If that breaks a row, the best point with the same integers, or None."""
    point = region.rounded(values)
    if not claims.solution_fault(region, point, tolerance):
        return point
    if region.is_integer.all():
        return None
    answer = solve_checked(_fixed(region, region.is_integer, point), costs, deadline)
    is_found = answer is not None and not claims.solution_fault(region, answer.values)
    return answer.values if answer is not None and is_found else None


def best_found(
    region: Polyhedron,
    costs: Floats,
    seconds: float,
    cutoff: float = math.inf,
    max_steps: float = math.inf,
) -> Floats | None:
    """The cheapest feasible point that a short search finds. It skips those above `cutoff`."""
    if can_grow(region.with_rows(costs[None], -np.inf, 0.0), region.is_integer):
        seconds = min(seconds, ample_seconds(region))
    program, deadline = (
        MixedIntegerProgram(region, mip_max_nodes=_MOST_NODES),
        time.perf_counter() + seconds,
    )
    program.max_steps = max_steps
    found = program.search(costs, region, deadline, Tolerances.integrality, cutoff)
    return feasible_point(region, costs, found.points[0]) if found and found.points else None


def ample_seconds(region: Polyhedron) -> float:
    """A limit for a search that may not end: HiGHS can follow a ray for ever in one node."""
    return 0.5 + 0.005 * region.matrix.nnz


def is_search_finite(region: Polyhedron, costs: Floats, found: Found) -> bool:
    """Whether a point was found, and those that beat it have bounded integer variables."""
    better = region.with_rows(costs[None], -np.inf, 0.0)
    return bool(found.points) and not can_grow(better, region.is_integer)


def _may_have_near_ties(region: Polyhedron) -> bool:
    """Whether some side, or entry of an integer variable, is written with 7 to 12 digits.

    HiGHS's presolve takes 70,000,002 for about 70,000,000, and can then lose the optimum. Numbers
    with more digits are computed ones, which seldom tie.
    """
    matrix = region.nonzeros
    entries = matrix.values[region.is_integer[matrix.columns]]
    sizes = np.abs(np.concatenate([entries, region.row_lower, region.row_upper]))
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    leading = sizes / 10 ** np.floor(np.log10(sizes))
    is_short, is_written = (
        np.abs(leading - leading.round(n)) < Tolerances.rounding for n in (5, 11)
    )
    return bool((is_written & ~is_short).any())


def _keeps_value(costs: Floats, raw: Floats, point: Floats | None) -> bool:
    if point is None:
        return False
    return bool(costs @ (point - raw) <= Tolerances.optimality * (np.abs(costs) @ np.abs(point)))


def _parts_without(cell: Polyhedron, raw: Floats) -> list[Polyhedron]:
    """Parts of the cell that hold all its integer points, and that rule out HiGHS's error."""
    point, is_free = cell.rounded(raw), cell.is_integer & (cell.lower < cell.upper)
    is_violated = claims.violated_rows(cell, point, Tolerances.feasibility)
    is_discrete = cell.magnitudes @ ~cell.is_integer == 0
    drift = np.abs(raw - point) * is_free
    if drift.any():
        drift *= is_violated @ cell.magnitudes + Tolerances.rounding
        is_suspect, keeps_rest = np.arange(len(raw)) == drift.argmax(), True
    elif (is_violated & is_discrete).any():  # so some variable of this row has to change
        row = cell.matrix[[(is_violated & is_discrete).argmax()]].toarray()[0]
        is_suspect, keeps_rest = is_free & (row != 0), False
    else:  # the best point with these integers is known already
        is_suspect, keeps_rest = is_free, False

    parts = []
    for variable in is_suspect.nonzero()[0]:
        is_own = np.arange(len(raw)) == variable
        lowered = cell.replace(upper=np.where(is_own, point - 1, cell.upper))
        raised = cell.replace(lower=np.where(is_own, point + 1, cell.lower))
        parts += [part for part in (lowered, raised) if not part.has_empty_interval]
        cell = _fixed(cell, is_own, point)
    return [*parts, cell] if keeps_rest else parts


def _fixed(region: Polyhedron, is_fixed: np.ndarray, point: Floats) -> Polyhedron:
    lower, upper = (np.where(is_fixed, point, ends) for ends in (region.lower, region.upper))
    return region.replace(lower=lower, upper=upper)
