"""Which method solves a changed LP: a simplex method from its basis, or an interior point."""

import highspy

from mgen.lp import highs

_FEWEST_ROWS = 400  # below this, the simplex method is the faster at any number of pivots
_FEWEST_NEW_A_ROW = 0.05


class Method:
    """Expects the new columns to take as many pivots each as the last ones did.

    Pivots on a large basis are slow, so an interior point wins where they outnumber the rows. Its
    crossover leaves a basis for the next solve.

    Attributes
    ----------
    n_new : int
        The columns added since the last run.
    simplex : int
        The simplex method of the next run. It is the primal one again after each.
    """

    def __init__(self) -> None:
        self.n_new, self.simplex = 0, highs.DUAL_SIMPLEX
        self._last_simplex, self._pivots_a_column = 0, 0.0

    def run(self, model: highspy.Highs, n_rows: int, deadline: float) -> highs.ModelStatus:
        """As `highs.run`."""
        if self.simplex != self._last_simplex:
            model.setOptionValue("simplex_strategy", self.simplex)
        self._last_simplex, self.simplex = self.simplex, highs.PRIMAL_SIMPLEX
        n_new, self.n_new = self.n_new, 0
        if n_rows < _FEWEST_ROWS or n_new <= _FEWEST_NEW_A_ROW * n_rows:
            return highs.run(model, deadline)
        if n_new * self._pivots_a_column <= n_rows:
            status = highs.run(model, deadline)
            self._pivots_a_column = model.getInfo().simplex_iteration_count / n_new
            return status
        self._pivots_a_column *= 0.95  # so that the simplex method gets another try
        model.setOptionValue("solver", "ipm")
        try:
            return highs.run(model, deadline)
        finally:
            model.setOptionValue("solver", "choose")
