"""Import this module to register `SolverFactory("mgen")`, since Pyomo finds no solver by itself."""

import math
import warnings
from importlib.metadata import version
from typing import Any, Self

import numpy as np
from pyomo.common.collections import Bunch
from pyomo.opt import Solution, SolutionStatus, SolverFactory, SolverResults, TerminationCondition

from mgen.decomposition.pyomo_blocks import read_blocks
from mgen.decomposition.solve import solve_model
from mgen.frontends.pyomo_arrays import write_values

_CONDITIONS = {
    "optimal": TerminationCondition.optimal,
    "converged": TerminationCondition.feasible,
    "infeasible": TerminationCondition.infeasible,
    "unbounded": TerminationCondition.unbounded,
    "time_limit": TerminationCondition.maxTimeLimit,
    "iteration_limit": TerminationCondition.maxIterations,
    "stalled": TerminationCondition.other,
    "interrupted": TerminationCondition.userInterrupt,
}
# Scripts pass these to every solver. mgen writes no files, so the first two lose nothing.
_ABOUT_FILES = ("symbolic_solver_labels", "solver_io")
_UNSUPPORTED = ("keepfiles", "logfile", "report_timing", "warmstart")


@SolverFactory.register("mgen", doc="Dantzig-Wolfe decomposition and branch-and-price")
class PyomoSolver:
    """`solve_model` behind Pyomo's solver interface.

    Attributes
    ----------
    options : mapping
        Keyword arguments of `solve_model`.
    result : IntegerResult or None
        That of the last solve.
    """

    def __init__(self, options: dict[str, Any] | None = None, **more: Any) -> None:
        self.options = Bunch(**(options or {}), **more)
        self.result: Any = None

    def available(self, exception_flag: bool = True) -> bool:
        """Always."""
        return True

    def license_is_valid(self) -> bool:
        """None is needed."""
        return True

    def version(self) -> tuple[int, ...]:
        """mgen's."""
        return tuple(map(int, version("mgen-opt").split(".")[:3]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def solve(
        self,
        model: Any,
        *,
        tee: bool = False,
        timelimit: float | None = None,
        load_solutions: bool = True,
        options: dict[str, Any] | None = None,
        **more: Any,
    ) -> SolverResults:
        """Solve, and load the solution. Other keywords, such as `blocks`, go to `solve_model`."""
        settings = {"progress": tee, "time_limit": timelimit, **self.options, **(options or {})}
        settings = {
            key: value for key, value in (settings | more).items() if key not in _ABOUT_FILES
        }
        for name in _UNSUPPORTED:
            if settings.pop(name, None):
                warnings.warn(f"mgen ignores {name}", stacklevel=2)
        arrays, variables = read_blocks(model, settings.pop("blocks", None))
        self.result = result = solve_model(arrays, **settings)
        report, condition = SolverResults(), _CONDITIONS[result.status]
        report.solver.name = "mgen"
        report.solver.termination_condition = condition
        report.solver.status = TerminationCondition.to_solver_status(condition)
        report.solver.message, report.solver.wallclock_time = result.message, result.seconds
        sign = -1 if arrays.maximize else 1
        bound = -sign * math.inf if result.bound is None else result.bound
        value = sign * math.inf if result.objective is None else result.objective
        report.problem.lower_bound, report.problem.upper_bound = (bound, value)[::sign]
        if result.solution is not None and load_solutions:
            write_values(variables, np.array(list(result.solution.values())))
        elif result.solution is not None:
            solution = Solution()
            is_optimal = result.status == "optimal"
            solution.status = SolutionStatus.optimal if is_optimal else SolutionStatus.feasible
            solution.variable = {name: {"Value": x} for name, x in result.solution.items()}
            solution._cuid = False  # Pyomo's flag for keys that are names
            report.solution.insert(solution)
        return report
