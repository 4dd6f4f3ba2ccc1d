"""The compiled loops that turn inner products into kernel values, all in double precision.

A formula is the tuple (kind, gamma, coef0, degree).
"""

import math

import numpy as np

import mgen
from mgen import Floats, Indices

Formula = tuple[int, float, float, int]
Compressed = tuple[Indices, Indices, Floats]  # a CSR matrix's indptr, indices and data
LINEAR, POLYNOMIAL, RBF, SIGMOID, STORED = range(5)

# Fused multiply-adds are the only liberty taken: `_exp` relies on the order of its sums.
compiled = mgen.compiled(error_model="numpy", fastmath={"contract"})

_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG_2 = math.log(2)


@compiled
def _exp(exponent: float) -> float:
    """exp of a number ≤ 0, in a form that vectorises. Values under 1e-130 become 0."""
    shifted = exponent * (1 / _LOG_2) + _ROUNDER
    rest = exponent - (shifted - _ROUNDER) * _LOG_2
    square, terms = rest * rest, _TAYLOR
    even = ((terms[12] * square + terms[10]) * square + terms[8]) * square + terms[6]
    even = ((even * square + terms[4]) * square + terms[2]) * square + terms[0]
    odd = ((terms[11] * square + terms[9]) * square + terms[7]) * square + terms[5]
    odd = (odd * square + terms[3]) * square + terms[1]
    bits = np.float64(even + rest * odd).view(np.int64) + (np.float64(shifted).view(np.int64) << 52)
    return np.int64(bits).view(np.float64) if exponent > -300.0 else 0.0


@compiled
def apply_to_row(row: Floats, own_norm: float, norms: Floats, formula: Formula) -> None:
    """Turn the products xᵀz_j into k(x, z_j) in place, given ‖x‖² and every ‖z_j‖²."""
    kind, gamma, coef0, degree = formula
    if kind == RBF:
        rounding = 4e-15 * own_norm  # so that k(x, x) is 1 however large gamma is
        for place in range(len(row)):
            distance = own_norm + norms[place] - 2.0 * row[place]
            row[place] = -gamma * distance if distance > rounding else 0.0
        for place in range(len(row)):  # two short loops overlap better than one long one
            row[place] = _exp(row[place])
    elif kind == SIGMOID:
        for place in range(len(row)):
            argument = gamma * row[place] + coef0
            decay = _exp(-2.0 * abs(argument))
            row[place] = math.copysign((1.0 - decay) / (1.0 + decay), argument)
    elif kind == POLYNOMIAL and degree < 8:
        for place in range(len(row)):
            base = gamma * row[place] + coef0
            square = base * base
            power = (base if degree & 1 else 1.0) * (square if degree & 2 else 1.0)
            row[place] = power * (square * square if degree & 4 else 1.0)
    elif kind == POLYNOMIAL:
        for place in range(len(row)):
            row[place] = (gamma * row[place] + coef0) ** degree


@compiled
def apply_to_block(
    block: Floats, left_norms: Floats, right_norms: Floats, formula: Formula
) -> None:
    """`apply_to_row` on every row of a block of inner products."""
    for row in range(len(block)):
        apply_to_row(block[row], left_norms[row], right_norms, formula)


@mgen.compiled(fastmath={"contract", "reassoc"})
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for place in range(len(left)):
        total += left[place] * right[place]
    return total


@compiled
def multiply_nonzeros(left: Floats, right: Floats, block: Floats, scratch: Floats) -> None:
    """block = left @ right.T, for a dense `left` that is mostly zeros. `scratch` is (D, width)."""
    n_features, width = scratch.shape
    features, values = np.empty(n_features + 4, np.uint32), np.empty(n_features + 4)
    for first in range(0, len(right), width):
        size = min(width, len(right) - first)
        for place in range(size):
            for feature in range(n_features):
                scratch[feature, place] = right[first + place, feature]
        for row in range(len(left)):
            count, target = 0, block[row][first : first + size]
            for feature in range(n_features):
                features[count], values[count] = feature, left[row, feature]
                count += left[row, feature] != 0.0
            for spare in range(count, count + 4):
                features[spare], values[spare] = 0, 0.0
            for place in range(size):
                target[place] = 0.0
            for at in range(0, count, 4):
                one, two = scratch[features[at]], scratch[features[at + 1]]
                three, four = scratch[features[at + 2]], scratch[features[at + 3]]
                own = values[at], values[at + 1], values[at + 2], values[at + 3]
                for place in range(size):
                    total = target[place] + own[0] * one[place] + own[1] * two[place]
                    target[place] = total + own[2] * three[place] + own[3] * four[place]


@compiled
def add_product(
    left: Floats,
    left_norms: Floats,
    right: Floats,
    right_norms: Floats,
    weights: Floats,
    formula: Formula,
    total: Floats,
    scratch: Floats | None,
) -> None:
    """total += K(left, right) @ weights (n,) or (n, k), in tiles that stay in the CPU's cache.

    With `scratch`, the inner products are those of `multiply_nonzeros`.
    """
    height, width = (128, 256) if left.shape[1] < 48 else (256, 512)
    space = np.empty(height * width)
    for top in range(0, len(left), height):
        rows = left[top : top + height]
        for first in range(0, len(right), width):
            last = min(first + width, len(right))
            tile = space[: len(rows) * (last - first)].reshape(len(rows), last - first)
            if scratch is None:
                np.dot(rows, right[first:last].T, tile)
            else:
                multiply_nonzeros(rows, right[first:last], tile, scratch)
            for row in range(len(rows)):
                apply_to_row(tile[row], left_norms[top + row], right_norms[first:last], formula)
                if weights.ndim == 1:  # numba compiles only the branch that applies
                    total[top + row] += _dot(tile[row], weights[first:last])
            if weights.ndim == 2:
                part = np.dot(tile, weights[first:last])
                for row in range(len(rows)):
                    for column in range(weights.shape[1]):
                        total[top + row, column] += part[row, column]


@compiled
def add_sparse_products(left: Compressed, right: Compressed, block: Floats) -> None:
    """block (m, n) += left @ right, for CSR matrices. SciPy would build a sparse result first."""
    left_starts, features, left_values = left
    right_starts, columns, right_values = right
    for row in range(len(block)):
        target = block[row]
        for entry in range(left_starts[row], left_starts[row + 1]):
            first, last = right_starts[features[entry]], right_starts[features[entry] + 1]
            value, places, others = (
                left_values[entry],
                columns[first:last],
                right_values[first:last],
            )
            for other in range(len(others)):
                target[np.uint32(places[other])] += value * others[other]


@compiled
def gather(matrix: Floats, rows: Indices, columns: Indices) -> Floats:
    """matrix[rows][:, columns], several times faster than indexing."""
    block = np.empty((len(rows), len(columns)))
    for row in range(len(rows)):
        source = matrix[rows[row]]
        for column in range(len(columns)):
            block[row, column] = source[columns[column]]
    return block
