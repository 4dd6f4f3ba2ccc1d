"""Generalised assignment, by branch-and-price."""
