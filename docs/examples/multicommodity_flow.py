"""Multicommodity flow by paths: one block a commodity, priced by shortest paths."""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.csgraph import dijkstra

import mgen

# A grid with an arc each way between neighbours, and commodities as (source, sink, amount).
random, side = np.random.default_rng(0), 7
nodes = np.arange(side**2).reshape(side, side)
edges = np.c_[
    [nodes[:, :-1].ravel(), nodes[:, 1:].ravel()], [nodes[:-1].ravel(), nodes[1:].ravel()]
]
tails, heads = np.c_[edges, edges[::-1]]
arc_between = {pair: arc for arc, pair in enumerate(zip(tails, heads, strict=True))}
costs, capacities = random.uniform(1, 5, len(tails)), random.uniform(4, 7, len(tails))
commodities = [(*random.choice(nodes.size, 2, replace=False), 4.0) for _ in range(24)]


def shortest_path(source, sink, duals):
    # Capacities are ≤ rows, so their duals are ≤ 0 and no length is negative.
    lengths = duals.cost_weight * costs - duals.rows
    graph = sparse.csr_array((lengths, (tails, heads)))
    _, before = dijkstra(graph, indices=source, return_predecessors=True)
    path = [int(sink)]
    while path[0] != source:
        path.insert(0, int(before[path[0]]))
    arcs = [arc_between[pair] for pair in pairwise(path)]
    column = mgen.Column(costs[arcs].sum(), dict.fromkeys(arcs, 1), payload=path)
    return mgen.Priced([column], exact=True)


master = mgen.LinearMaster(
    row_upper=capacities, blocks=[mgen.Block(amount) for _, _, amount in commodities]
)
result = mgen.solve(master, [partial(shortest_path, start, end) for start, end, _ in commodities])

print(result)
for column, flow in result.expand():
    if column.block < 3:
        print(f"commodity {column.block}: {flow:.2f} along {column.payload}")
result.plot().savefig("multicommodity_flow.png")

# The same problem with a variable for each commodity on each arc.
node_eye, each = np.eye(nodes.size), sparse.eye_array(len(commodities))
whole = linprog(
    np.tile(costs, len(commodities)),
    sparse.hstack([sparse.eye_array(len(tails))] * len(commodities)),
    capacities,
    sparse.kron(each, node_eye[:, tails] - node_eye[:, heads]),
    np.concatenate([amount * (node_eye[a] - node_eye[b]) for a, b, amount in commodities]),
)
assert result.status == "optimal"
assert np.isclose(result.objective, whole.fun)
