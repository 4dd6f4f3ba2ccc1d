"""Models with blocks, read from LP, MPS and DEC files."""
