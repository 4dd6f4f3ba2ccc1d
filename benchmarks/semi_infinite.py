"""Semi-infinite programs beside HiGHS on a 20,001-point grid."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import highspy
import numpy as np
from scipy import signal, sparse

import mgen
from benchmarks.common import print_header, print_row, timed

GRID = 20_001
TARGET = 1e-8
CUT_OFF = 20.0
Problem = tuple[np.ndarray, list[mgen.ForAll]]
# The fastest counts. The dual form has few rows, which suits a simplex method.
PEER_SETTINGS = {
    "dual LP, primal simplex": ("dual", {"solver": "simplex", "simplex_strategy": 4}),
    "dual LP, dual simplex": ("dual", {"solver": "simplex", "simplex_strategy": 1}),
    "dual simplex": ("primal", {"solver": "simplex", "simplex_strategy": 1}),
    "interior point": ("primal", {"solver": "ipm"}),
}


def within(basis: Callable, target: Callable, over: tuple[float, float]) -> list[mgen.ForAll]:
    """|basis(t) @ x[:-1] − target(t)| <= x[-1]."""

    def side(sign: int) -> mgen.ForAll:
        return mgen.ForAll(
            lambda t: (np.column_stack([sign * basis(t), np.ones(len(t))]), sign * target(t)), over
        )

    return [side(1), side(-1)]


def power(degree: int) -> Problem:
    """t^degree by lower degrees on [−1, 1], in the monomial basis."""
    families = within(
        lambda t: np.vander(t, degree), lambda t: np.vander(t, degree + 1)[:, 0], (-1, 1)
    )
    return np.eye(degree + 1)[-1], families


def tangent() -> Problem:
    """The quintic above tan on [0, 1] with the least integral."""
    family = mgen.ForAll(lambda t: (t[:, None] ** np.arange(6), np.tan(t)), over=(0, 1))
    return 1 / np.arange(1, 7), [family]


def low_pass(taps: int) -> Problem:
    """A linear-phase filter that passes up to 0.2 and stops from 0.25 cycles a sample."""

    def cosines(frequency: np.ndarray) -> np.ndarray:
        return np.cos(2 * np.pi * np.outer(frequency, np.arange(taps // 2 + 1)))

    families = within(cosines, np.ones_like, (0, 0.2)) + within(cosines, np.zeros_like, (0.25, 0.5))
    return np.eye(taps // 2 + 2)[-1], families


def remez_ripple(taps: int) -> float:
    """The ripple of SciPy's design of the same filter."""
    weights = signal.remez(taps, [0, 0.2, 0.25, 0.5], [1, 0], fs=1)
    passed, stopped = (
        np.abs(signal.freqz(weights, worN=np.linspace(*band, GRID), fs=1)[1])
        for band in ((0, 0.2), (0.25, 0.5))
    )
    return float(max(np.abs(passed - 1).max(), stopped.max()))


def on_grid(families: list[mgen.ForAll], n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """A and b at `n_points` in all, shared among the distinct intervals."""
    share = n_points // len({(family.low[0], family.high[0]) for family in families}) | 1
    blocks = [f.constraints(np.linspace(f.low[0], f.high[0], share)) for f in families]
    return np.concatenate([rows for rows, _ in blocks]), np.concatenate([b for _, b in blocks])


def highs(
    costs: np.ndarray, rows: np.ndarray, sides: np.ndarray, form: str, options: dict
) -> tuple[float, np.ndarray] | None:
    """The seconds in HiGHS's solve alone, and x. None if it fails or runs out of time."""
    model = highspy.Highs()
    tolerances = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
    for name, value in ({"output_flag": False, "presolve": "off"} | tolerances | options).items():
        model.setOptionValue(name, value)
    matrix, free = sparse.csr_array(rows), np.full(len(costs), np.inf)
    entries = matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
    if form == "primal":
        model.addCols(len(costs), costs, -free, free, 0, [], [], [])
        model.addRows(len(sides), sides, np.full(len(sides), np.inf), *entries)
    else:
        model.addRows(len(costs), costs, costs, 0, [], [], [])
        model.addCols(len(sides), -sides, 0 * sides, np.full(len(sides), np.inf), *entries)
    started = time.perf_counter()
    model.run()
    seconds = time.perf_counter() - started
    if model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = model.getSolution()
    return seconds, np.array(solution.col_value) if form == "primal" else -np.array(
        solution.row_dual
    )


def fastest_highs(costs: np.ndarray, rows: np.ndarray, sides: np.ndarray) -> tuple:
    """The least seconds of any setting in three runs, that setting's name, and its x."""
    best = CUT_OFF, "none", np.full(len(costs), np.nan)
    for name, (form, options) in PEER_SETTINGS.items():
        for _ in range(3):
            answer = highs(costs, rows, sides, form, options | {"time_limit": best[0]})
            if answer is not None and answer[0] < best[0]:
                best = answer[0], name, answer[1]
    return best


def compare(name: str, problem: Problem, reference: float) -> None:
    """Print one row for mgen's defaults, and one for a violation just under the target."""
    costs, families = problem
    fine_rows, fine_sides = on_grid(families, 200_003)
    rows, sides = on_grid(families, GRID)
    plain = [highs(costs, rows, sides, "primal", {"time_limit": CUT_OFF}) for _ in range(3)]
    as_posed = min(answer[0] if answer else CUT_OFF for answer in plain)
    fastest, setting, peer_x = fastest_highs(costs, rows, sides)
    peer_violation = (fine_sides - fine_rows @ peer_x).max()

    for label, options in (("default", {}), ("to 1e-8", {"min_improvement": 0.9 * TARGET})):
        solve = partial(mgen.solve_semi_infinite, costs, families, **options)
        solve()
        runs = [timed(solve) for _ in range(15)]
        seconds, result = median(seconds for seconds, _ in runs), runs[-1][1]
        own_cost = median(
            1
            - sum(step.master_seconds + step.pricing_seconds for step in run.history) / run.seconds
            for _, run in runs
        )
        violation = max((fine_sides - fine_rows @ result.x).max(), result.violation)
        assert violation < TARGET
        print_row(
            f"{name}, {label}", f"{result.objective:.8g}", f"{reference:.8g}", f"{violation:.0e}",
            1e3 * seconds, f"{own_cost:.0%}", f"{1e3 * as_posed:.0f}", f"{as_posed / seconds:.0f}×",
            f"{1e3 * fastest:.0f}", setting, f"{peer_violation:.0e}", f"{fastest / seconds:.0f}×",
        )  # fmt: skip


def run(data: Path) -> None:
    """Print the table. A filter's reference is the ripple of `scipy.signal.remez`."""
    print_header(
        "problem", "objective", "reference", "violation", "mgen ms", "loop's share",
        "HiGHS as posed, ms", "ratio", "HiGHS at its best, ms", "setting", "its violation", "ratio",
    )  # fmt: skip
    for degree in (5, 10, 15, 20):
        compare(f"t^{degree}", power(degree), 2.0 ** (1 - degree))
    compare("tangent", tangent(), 0.6160852)
    for taps in (31, 61):
        compare(f"FIR, {taps} taps", low_pass(taps), remez_ripple(taps))
