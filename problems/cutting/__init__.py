"""Cutting stock and bin packing, by branch-and-price."""
