"""The framework's share of a tree whose oracle and branching rows are a user's own.

The problem is vehicle routing with time windows, on the first 25 customers of Solomon's instances.
"""

import heapq
import itertools
import time
from pathlib import Path

import numpy as np

import mgen
from benchmarks.common import print_header, print_row

N_CUSTOMERS = 25
OPTIMA = {"R102": 547.1, "RC101": 461.1, "R106": 465.4}


class Routes(mgen.PricingOracle):
    """Labelling over elementary routes. A payload lists the arcs, numbered tail · n + head."""

    has_whole_costs = True  # distances are counted in tenths

    def __init__(self, path: Path) -> None:
        lines = [line.split() for line in path.read_text().splitlines() if line.strip()]
        self.capacity = int(lines[3][1])
        table = np.array(lines[6 : 7 + N_CUSTOMERS], dtype=int)
        self.size, self.seconds = len(table), 0.0
        self.lengths = np.floor(10 * np.hypot(*(table[:, None, 1:3] - table[:, 1:3]).T))
        self.demand, self.opens, self.closes = (table[:, 3:6] * [1, 10, 10]).T.tolist()
        self.times = (self.lengths + 10 * table[:, 6:7]).tolist()

    def price(self, duals: mgen.Duals) -> mgen.Priced:
        started = time.perf_counter()
        prices = duals.cost_weight * self.lengths - np.r_[0, duals.rows]
        for row, dual in zip(duals.added_rows, duals.added_duals, strict=True):
            prices.flat[row.payload] -= dual
        routes = heapq.nsmallest(50, self._routes(prices.tolist()))
        answer = mgen.Priced([self._column(stops) for _, stops in routes], exact=True)
        self.seconds += time.perf_counter() - started
        return answer

    def _routes(self, prices):
        kept, queue = [[] for _ in prices], [(0.0, 0.0, 0, 1, (0,))]
        while queue:
            now, cost, load, closed, stops = heapq.heappop(queue)
            here = stops[-1]
            if any(c <= cost and q <= load and not seen & ~closed for c, q, seen in kept[here]):
                continue
            kept[here].append((cost, load, closed))
            if here:
                yield cost + prices[here][0], (*stops, 0)
            for stop in range(1, self.size):
                then, more = (
                    max(now + self.times[here][stop], self.opens[stop]),
                    load + self.demand[stop],
                )
                fits = then <= min(self.closes[stop], self.closes[0] - self.times[stop][0])
                if fits and more <= self.capacity and not closed >> stop & 1:
                    late = sum(
                        1 << k
                        for k in range(1, self.size)
                        if then + self.times[stop][k] > self.closes[k]
                    )
                    label = (
                        cost + prices[here][stop],
                        more,
                        closed | late | 1 << stop,
                        (*stops, stop),
                    )
                    heapq.heappush(queue, (then, *label))

    def _column(self, stops):
        arcs = [tail * self.size + head for tail, head in itertools.pairwise(stops)]
        covers = {stop - 1: 1 for stop in stops[1:-1]}
        return mgen.Column(self.lengths.flat[arcs].sum(), covers, payload=arcs)


def on_arcs(node: mgen.Fractional) -> list[list[mgen.Decision]]:
    """Offer the eight most fractional arcs, each as a row of a plain function."""
    flow = np.zeros((N_CUSTOMERS + 1) ** 2)
    for column, weight in zip(node.columns, node.weights, strict=True):
        flow[column.payload] += weight
    distances, offers = np.abs(flow - flow.round()), []
    for arc in (-distances).argsort(kind="stable")[: min(8, (distances > 1e-6).sum())].tolist():

        def uses(column, arc=arc):
            return arc in column.payload

        rows = mgen.Row(uses, lower=1, payload=arc), mgen.Row(uses, upper=0, payload=arc)
        offers.append([mgen.Decision(row=row) for row in rows])
    return offers


def run(data: Path) -> None:
    """Print the table. The master's share includes moving it from node to node."""
    print_header("instance", "nodes", "seconds", "oracle", "master", "the rest")
    for name, optimum in OPTIMA.items():
        oracle = Routes(data / "routing" / f"{name}.txt")
        master = mgen.LinearMaster(np.ones(N_CUSTOMERS), 1)
        result = mgen.solve_integer(master, oracle, branching=on_arcs)
        assert (result.status, result.objective) == ("optimal", round(10 * optimum)), result
        inside = oracle.seconds, sum(record.master_seconds for record in result.history)
        shares = np.array([*inside, result.seconds - sum(inside)]) / result.seconds
        print_row(name, result.n_nodes, result.seconds, *(f"{share:.0%}" for share in shares))
