"""The record of a run, iteration by iteration."""

from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def relative_gap(objective: float | None, bound: float | None) -> float | None:
    """|objective − bound| / max(|objective|, |bound|), or None while either is missing."""
    if objective is None or bound is None:
        return None
    return 0.0 if objective == bound else abs(objective - bound) / max(abs(objective), abs(bound))


def format_number(value: float | None, spec: str = ".8g") -> str:
    """A number for people to read, with a dash for None."""
    return "-" if value is None else format(value, spec)


class Iteration(NamedTuple):
    """One master solve and the pricing after it.

    `objective`, `bound` and `gap` are the best so far. `columns` counts those that the master was
    solved with, and `added` the new ones found. `seconds` runs from the start, while
    `master_seconds`, `pricing_seconds` and `other_seconds` belong to this iteration alone, and add
    up to its time. Separation counts as pricing. In a tree, `nodes` counts those solved so far,
    `open_nodes` those that wait, and `cuts` the lazy rows and cuts in the master.
    """

    iteration: int
    objective: float | None
    bound: float | None
    gap: float | None
    columns: int
    added: int
    master_seconds: float
    pricing_seconds: float
    seconds: float
    added_rows: int = 0
    other_seconds: float = 0.0
    nodes: int = 0
    open_nodes: int = 0
    cuts: int = 0

    def __str__(self) -> str:
        return (
            f"iteration {self.iteration}: objective {format_number(self.objective)}, "
            f"bound {format_number(self.bound)}, gap {format_number(self.gap, '.1e')}, "
            f"{self.columns} columns (+{self.added}), "
            f"master {self.master_seconds:.3f} s, pricing {self.pricing_seconds:.3f} s"
            + (f", {self.nodes} nodes, {self.open_nodes} open, {self.cuts} cuts" * (self.nodes > 0))
        )


class History(list[Iteration]):
    """The iterations of a run."""

    def to_frame(self) -> pd.DataFrame:
        """A table indexed by iteration, with NaN where a value is missing."""
        import pandas as pd

        table = pd.DataFrame(self, columns=list(Iteration._fields)).set_index("iteration")
        return table.astype(dict.fromkeys(["objective", "bound", "gap"], float))

    def plot(self, x: Literal["iteration", "seconds"] = "iteration") -> Figure:
        """Draw the bounds, the gap, the columns held and the time. Needs the extra `plot`."""
        from mgen.reports.plots import plot

        return plot([self], x)
