"""Columns that are positive semidefinite matrices, and the rows that measure them."""
