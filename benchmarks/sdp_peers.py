"""The PSDBoost problem on general SDP solvers, with their tolerances at 1e-4.

Each function takes the matrices A_r as (m, D, D), and returns the solver's own seconds and its
objective, or None when it has no answer within `limit` seconds.
"""

import re
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np

from benchmarks.common import timed

TOLERANCE = 1e-4
Answer = tuple[float, float] | None


def _through_cvxpy(rows: np.ndarray, nu: float, **options: Any) -> Answer:
    matrix, threshold = cp.Variable(rows.shape[1:], PSD=True), cp.Variable()
    slacks = cp.Variable(len(rows), nonneg=True)
    margins = rows.reshape(len(rows), -1) @ cp.vec(matrix, order="C")
    problem = cp.Problem(
        cp.Maximize(threshold - cp.sum(slacks) / (nu * len(rows))),
        [margins >= threshold - slacks, cp.trace(matrix) == 1],
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            problem.solve(**options)
    except cp.SolverError:
        return None
    return (problem.solver_stats.solve_time, problem.value) if problem.status == "optimal" else None


def scs(rows: np.ndarray, nu: float, limit: float) -> Answer:
    """SCS. Its solve time leaves out its factorisation, which it counts as set-up."""
    tolerances = {"eps_abs": TOLERANCE, "eps_rel": TOLERANCE}
    return _through_cvxpy(rows, nu, solver="SCS", time_limit_secs=limit, **tolerances)


def clarabel(rows: np.ndarray, nu: float, limit: float) -> Answer:
    """Clarabel."""
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], TOLERANCE)
    return _through_cvxpy(rows, nu, solver="CLARABEL", time_limit=limit, **tolerances)


def csdp(rows: np.ndarray, nu: float, limit: float) -> Answer:
    """CSDP, timed as a process. Block 1 is M; block 2 holds ξ, the surpluses, ρ⁺ and ρ⁻."""
    count, dimension = rows.shape[:2]
    upper = np.triu_indices(dimension)
    plus, minus = 2 * count + 1, 2 * count + 2
    lines = [f"{count + 1}\n2\n{dimension} -{minus}", "0 " * count + "1"]
    lines += [f"0 2 {plus} {plus} 1", f"0 2 {minus} {minus} -1"]
    lines += [f"{count + 1} 1 {axis} {axis} 1" for axis in range(1, dimension + 1)]
    places = [f"1 {first + 1} {second + 1}" for first, second in zip(*upper, strict=True)]
    for row, matrix in enumerate(rows, 1):
        entries = zip(places, matrix[upper].tolist(), strict=True)
        lines += [f"{row} {place} {value:.12g}" for place, value in entries if value]
        lines.append(f"0 2 {row} {row} {-1 / (nu * count)!r}")
        for place, sign in ((row, 1), (count + row, -1), (plus, -1), (minus, 1)):
            lines.append(f"{row} 2 {place} {place} {sign}")

    return run_csdp("\n".join(lines) + "\n", limit)


def run_csdp(sdpa_text: str, limit: float) -> Answer:
    """CSDP on the text of an SDPA file."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "problem").write_text(sdpa_text)
        settings = [f"{name}={TOLERANCE}\n" for name in ("axtol", "atytol", "objtol")]
        Path(folder, "param.csdp").write_text("".join(settings))
        call = partial(subprocess.run, cwd=folder, capture_output=True, text=True, timeout=limit)
        try:
            seconds, process = timed(lambda: call(["csdp", "problem"]))
        except subprocess.TimeoutExpired:
            return None
    process.check_returncode()
    return seconds, float(re.findall(r"Primal objective value: (\S+)", process.stdout)[0])
