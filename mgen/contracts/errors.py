"""Errors and warnings that mgen raises itself."""


class OracleError(ValueError):
    """A pricing oracle broke its contract. The message names the oracle."""


class MasterError(RuntimeError):
    """A master could not be solved, or broke its contract."""


class ColumnLimitWarning(UserWarning):
    """`max_columns` could not be kept, and the run went on with more columns."""


class UndecidedError(MasterError):
    """An LP's solver answered, but no answer passed its check. The run ends as "stalled"."""
