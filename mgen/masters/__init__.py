"""Ready-made master problems."""
