"""Columns, and the aggregates that stand for several of them."""

import struct
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.tolerances import Tolerances

_BITS = struct.Struct("d").pack  # a cost is hashed by its bits, since hash(-1.0) == hash(-2.0)
_BOOKKEEPING = ("cost", "block", "is_ray", "is_unverified")
_FEWEST_STACKED = 5  # fewer columns are quicker one by one


class Column:
    """One variable of the master: its cost and its coefficient in each row.

    Parameters
    ----------
    cost : float
        The objective coefficient, in the master's own sense (a profit when it maximises).
    coefficients : array of shape (n_rows,), SciPy sparse vector, or mapping from row to value
        Copied, so an oracle may reuse its buffer. Convexity rows are not included.
    payload : any
        Whatever the column means to you. It comes back with the solution.

    Attributes
    ----------
    block : int
        The block that the column belongs to. The loop sets it from the oracle that priced it.
    is_unverified : bool
        It comes from a warm start or a checkpoint, and no oracle has vouched for it.
    """

    block: int = 0
    is_ray: bool = False
    is_unverified: bool = False
    _indices: Indices | None = None  # None when `_values` is dense
    _length: int | None = None  # only a sparse vector states one
    _key: Hashable | None = None

    def __init__(self, cost: float, coefficients: Any, *, payload: Any = None) -> None:
        self.cost = float(cost)
        self.payload = payload
        if isinstance(coefficients, np.ndarray):
            self._values = coefficients.astype(float)
        elif isinstance(coefficients, Mapping):
            self._indices = np.array(list(coefficients), dtype=None if coefficients else int)
            self._values = np.array(list(coefficients.values()), dtype=float)
            if self._indices.dtype.kind not in "iu" or self._indices.ndim != 1:
                raise TypeError("the keys of a column's coefficients must be row numbers")
            order = self._indices.argsort()
            self._indices, self._values = self._indices[order], self._values[order]
        elif sparse.issparse(coefficients):
            if coefficients.ndim == 2 and 1 not in coefficients.shape:
                raise ValueError(f"a sparse column must be a vector, not {coefficients.shape}")
            vector = sparse.coo_array(coefficients.reshape(1, -1), dtype=float, copy=True)
            vector.sum_duplicates()
            self._indices, self._values, self._length = vector.col, vector.data, vector.shape[1]
        else:
            self._values = np.array(coefficients, dtype=float)

    @property
    def coefficients(self) -> Any:
        """A dense array, a sparse vector or a dict, whichever kind was given."""
        if self._indices is None:
            return self._values
        if self._length is None:
            return dict(zip(self._indices.tolist(), self._values.tolist(), strict=True))
        return sparse.coo_array((self._values, (self._indices,)), shape=(self._length,))

    def entries(self) -> tuple[Indices, Floats]:
        """The row numbers and the values of the nonzero coefficients."""
        values = self.coefficients if self._indices is None else self._values
        nonzero = values.nonzero()[0]
        return nonzero if self._indices is None else self._indices[nonzero], values[nonzero]

    def dense(self, n_rows: int) -> Floats:
        """The coefficients as an array of shape (n_rows,)."""
        if self._indices is None:
            return self.coefficients
        full = np.zeros(n_rows)
        full[self._indices] = self._values
        return full

    def dot(self, rows: Floats) -> float:
        """`rows · coefficients`. Raises ValueError if the column does not fit these rows."""
        if self._indices is None:
            if self._values.shape != rows.shape:
                raise ValueError(
                    f"its coefficients have shape {self._values.shape}, "
                    f"but the master has {len(rows)} rows"
                )
            return float(self._values.dot(rows))
        if self._length not in (None, len(rows)):
            raise ValueError(f"its length is {self._length}, but the master has {len(rows)} rows")
        if len(self._indices) and not 0 <= self._indices[0] <= self._indices[-1] < len(rows):
            raise ValueError(f"it names a row outside the master's 0 to {len(rows) - 1}")
        return float(self._values.dot(rows[self._indices]))

    def magnitude(self, rows: Floats) -> float:
        """`|rows| · |coefficients|`, the size against which rounding in `dot` is judged."""
        touched = rows if self._indices is None else rows[self._indices]
        return float(np.abs(self._values).dot(np.abs(touched)))

    def key(self) -> Hashable:
        """Equal for duplicates. A column that has none returns `id(self)`."""
        if self._key is None:
            if self._indices is None and not self._values.size:
                return id(self)  # without rows, only its payload tells it from the others
            places = () if self._indices is None else (self._indices.tobytes(),)
            self._key = hash((self.block, _BITS(self.cost), self._values.tobytes(), *places))
        return self._key

    def is_same(self, other: Column) -> bool:
        """Whether it is a duplicate in its payload too, so that no row can tell the two apart."""
        return self is other or (
            self.key() == other.key() and _alike(self._meaning, other._meaning)
        )

    @property
    def _meaning(self) -> dict[str, Any]:
        """The payload, and a subclass's own attributes."""
        own = vars(self).items()
        return {name: item for name, item in own if name[0] != "_" and name not in _BOOKKEEPING}

    def replace(self, **attributes: Any) -> Self:
        """A shallow copy with these attributes changed."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _key=None, **attributes)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_key": None}  # hashes differ between processes

    def plain(self) -> Column:
        """The same column as a plain `Column`, which is what a checkpoint stores."""
        if type(self) is not Column:
            raise TypeError(
                f"a checkpoint cannot hold a {type(self).__name__}: give it a method plain() that "
                "returns an mgen.Column with all that your master needs"
            )
        return self

    @classmethod
    def compress(
        cls, columns: Sequence[Self], weights: Floats, n_rows: int
    ) -> tuple[Sequence[Self], Floats]:
        """Write a weighted sum of columns with fewer columns, once it has grown long.

        The result has the same cost, coefficients and total weight. By Carathéodory's theorem
        n_rows + 2 of the columns suffice. Override this when a column type has a shorter form.
        """
        if len(columns) <= 2 * (n_rows + 2):
            return columns, weights
        from scipy.optimize import nnls  # slow to import, and seldom needed

        system = np.column_stack([np.r_[c.dense(n_rows), c.cost, 1.0] for c in columns])
        system /= np.maximum(np.abs(system).max(axis=1, keepdims=True), np.finfo(float).tiny)
        shorter = nnls(system, system @ weights, maxiter=30 * len(columns))[0]
        used = shorter.nonzero()[0]
        return [columns[index] for index in used], shorter[used]

    def __repr__(self) -> str:
        with np.printoptions(threshold=12, precision=4):
            payload = "" if self.payload is None else f", payload={self.payload!r}"
            return f"{type(self).__name__}({self.cost:g}, {self.coefficients!r}{payload})"


class Aggregate(Column):
    """A convex combination of columns of one block, which the master holds as one column.

    Attributes
    ----------
    parts : sequence of Column
        Original columns, never aggregates.
    shares : array of shape (len(parts),)
        Their weights, which sum to one.
    """

    def __init__(
        self, columns: Sequence[Column], weights: Floats, n_rows: int, compress: bool = True
    ) -> None:
        shares = weights / weights.sum()
        super().__init__(
            float(shares @ [column.cost for column in columns]),
            shares @ np.array([column.dense(n_rows) for column in columns]),
        )
        self.block, self.is_ray = columns[0].block, columns[0].is_ray
        self.is_unverified = any(column.is_unverified for column in columns)
        pairs = expand(columns, shares)
        if len(kept := [pair for pair in pairs if not self._dwarfs(*pair)]) < len(pairs):
            # Or its cost would shrink with every merge, and never reach an optimum of zero.
            self.cost = float(sum(part.cost * share for part, share in kept))
        parts, part_shares = zip(*kept, strict=True)
        self.parts: Sequence[Column]
        self.parts, self.shares = parts, np.array(part_shares)
        if compress:
            self.parts, self.shares = type(parts[0]).compress(parts, self.shares, n_rows)

    def _dwarfs(self, part: Column, share: float) -> bool:
        """Whether this part is no more than rounding in the weight, and in every row."""
        if share > Tolerances.rounding:
            return False
        own = share * np.abs(part.dense(len(self._values)))
        return bool((own <= Tolerances.rounding * np.abs(self._values)).all())


def sparse_column(
    cost: float, rows: Indices, values: Floats, n_rows: int, payload: Any = None
) -> Column:
    """As `Column` from a sparse vector, but far cheaper. `rows` ascend, and are not copied."""
    column = Column(cost, values, payload=payload)
    column._indices, column._length = rows, n_rows
    return column


def stacked(columns: Sequence[Column], n_rows: int) -> Floats | None:
    """The coefficients as (len(columns), n_rows), if they are many, dense, that long, not rays."""
    if len(columns) < _FEWEST_STACKED:
        return None
    shape = (n_rows,)
    if getattr(columns[0], "_indices", None) is not None:
        return None
    contents = [
        column._values.tobytes()
        for column in columns
        if (type(column) is Column or _is_like_plain(column))
        and column._indices is None
        and column._values.shape == shape
    ]
    if len(contents) < len(columns):
        return None
    for column, content in zip(columns, contents, strict=True):
        if column._key is None and type(column) is Column:  # its key needs these bytes
            column._key = hash((column.block, _BITS(column.cost), content))
    return np.frombuffer(b"".join(contents)).reshape(len(columns), n_rows)


def _is_like_plain(column: Any) -> bool:
    return isinstance(column, Column) and type(column).dot is Column.dot and not column.is_ray


def expand(columns: Sequence[Column], weights: Floats) -> list[tuple[Any, float]]:
    """The (original column, weight) pairs behind a solution, without zero weights or repeats."""
    totals: dict[Hashable, tuple[Column, float]] = {}
    used = (weights > 0).nonzero()[0]
    for place, weight in zip(used.tolist(), weights[used].tolist(), strict=True):
        column = columns[place]
        parts = (
            zip(column.parts, column.shares.tolist(), strict=True)
            if isinstance(column, Aggregate)
            else [(column, 1.0)]
        )
        for original, share in parts:
            key = original.key()
            while key in totals and not totals[key][0].is_same(original):
                key = (key,)  # a route and its reverse have one key, but must stay two
            first, total = totals.get(key, (original, 0.0))
            totals[key] = first, total + weight * share
    return list(totals.values())


def originals(columns: Sequence[Column]) -> list[Any]:
    """The original columns behind these, each once."""
    return [column for column, _ in expand(columns, np.ones(len(columns)))]


def _alike(first: Any, second: Any) -> bool:
    """`==`, also for payloads that hold arrays."""
    if first is second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_alike(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_alike, first, second, strict=True))
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    is_equal = first == second  # a DataFrame or a sparse matrix answers with one of its kind
    return isinstance(is_equal, bool | np.bool_) and bool(is_equal)
