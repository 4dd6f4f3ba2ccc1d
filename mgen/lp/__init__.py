"""Linear programs on HiGHS."""
