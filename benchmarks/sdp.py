"""SDPLIB and Gset: each answer beside its reference value, and the time beside CSDP's.

Both solvers stop at a gap of 1e-4. CSDP is timed as a process, and counts as `LIMIT` seconds when
it is cut off there.
"""

import csv
import statistics
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.common import print_header, print_row, timed
from benchmarks.sdp_peers import TOLERANCE, run_csdp
from mgen.problems import SDP, max_cut_sdp, read_gset, read_sdpa, solve_sdp

LIMIT = 30.0
LARGEST_FOR_CSDP = 2000
SAME_AS_GSET = ("maxG11", "maxG51")
# VmHWM starts afresh in a new program, while ru_maxrss would include this process's peak.
MEMORY_PROBE = """
import re, sys
from mgen.problems import max_cut, read_gset
max_cut(read_gset(sys.argv[1]))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def as_sdpa(program: SDP) -> str:
    """The text of a maximising SDP with equations."""
    rows, entries = program.rows, program.rows.table.tocoo()
    lines = [f"{rows.n_rows - 1}\n1\n{rows.dimension}", " ".join(map(str, program.upper))]
    places = rows.first[entries.col] + 1, rows.second[entries.col] + 1
    for matrix, row, column, value in zip(entries.row, *places, entries.data, strict=True):
        if row <= column:
            lines.append(f"{matrix} 1 {row} {column} {value}")
    return "\n".join(lines) + "\n"


def instances(data: Path):
    """(name, program, reference value or None) for every file."""
    for row in csv.DictReader((data / "sdp" / "optima.csv").read_text().splitlines()):
        program = read_sdpa(data / "sdp" / f"{row['name']}.dat-s")
        yield row["name"], program, float(row["optimum"] or 0) or None
    for row in csv.DictReader((data / "gset" / "optima.csv").read_text().splitlines()):
        program = max_cut_sdp(read_gset(data / "gset" / f"{row['name']}.txt"))
        yield row["name"], program, float(row["sdp_bound"] or 0) or None


def run(data: Path) -> None:
    """Print the table, the mean ratios and the memory for G67."""
    print_header("instance", "n", "status", "error", "violation", "mgen s", "CSDP s", "ratio")
    ratios = defaultdict(list)
    for name, program, optimum in instances(data):
        job = partial(solve_sdp, program, gap=TOLERANCE)
        try:
            job()  # loads the compiled code
        except ValueError:
            print_row(name, program.dimension, "asks for a trace bound", *"-----")
            continue
        seconds, result = timed(job, 3 if program.dimension <= LARGEST_FOR_CSDP else 1)
        error, peer = "-", ["-", "-"]
        if optimum is not None:
            error = abs(result.objective / optimum - 1)
            assert error <= TOLERANCE, name
            assert result.bound >= optimum - 2e-6 * abs(optimum), name
        if program.dimension <= LARGEST_FOR_CSDP and name not in SAME_AS_GSET:
            theirs, _ = run_csdp(as_sdpa(program), LIMIT) or (LIMIT, None)
            peer = [theirs if theirs < LIMIT else f"over {LIMIT:g}", theirs / seconds]
            ratios[name.rstrip("-0123456789")].append(peer[1])
        print_row(name, program.dimension, result.status, error, result.violation, seconds, *peer)
    print()
    for family, values in ratios.items():
        print(f"{family}: {statistics.geometric_mean(values):.3g}× CSDP (geometric mean)")
    command = [sys.executable, "-c", MEMORY_PROBE, data / "gset" / "G67.txt"]
    print(f"G67 with rounding: {int(subprocess.check_output(command)) / 1024:.0f} MB at the peak")
