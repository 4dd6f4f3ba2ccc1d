"""The soft-margin master over a factored matrix, whose columns move."""
