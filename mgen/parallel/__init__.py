"""Pricing on threads, processes and Dask clusters. The names here are public."""

from mgen.parallel.crew import Crew
from mgen.parallel.estimators import ExecutorMixin
from mgen.parallel.executors import worker_count
from mgen.parallel.placement import placed, spread

__all__ = ["Crew", "ExecutorMixin", "placed", "spread", "worker_count"]
