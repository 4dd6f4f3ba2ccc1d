"""Semidefinite programs with a bounded trace."""
