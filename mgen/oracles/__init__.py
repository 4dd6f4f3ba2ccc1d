"""Ready-made pricing oracles."""
