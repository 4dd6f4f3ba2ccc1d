"""The benchmark runner."""

import argparse
import importlib
from pathlib import Path

SUITES = [
    "psdboost",
    "psdboost_scale",
    "cutting_stock",
    "cutting_stock_pyomo",
    "semi_infinite",
    "lpboost",
    "svm",
    "mkl",
    "sdp",
    "metric_quality",
    "embedding",
    "integer",
    "decomposition",
    "own_rows",
    "parallel",
    "command_line",
    "wide_estimators",
    "wide_framework",
    "wide_integer",
    "time_limits",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        print(f"\n## {suite}\n")
        importlib.import_module(f"benchmarks.{suite}").run(arguments.data)
