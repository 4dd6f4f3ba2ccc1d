"""Multiple kernel learning (Sonnenburg, Rätsch, Schäfer and Schölkopf, 2006)."""
