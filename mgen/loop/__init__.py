"""The generation loop. It knows the contracts, and no plugin."""
