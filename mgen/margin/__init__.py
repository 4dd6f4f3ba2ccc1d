"""The soft-margin masters: over fixed columns, and over a factored matrix whose columns move."""
