"""LPBoost: a weighted vote of weak classifiers (Demiriz, Bennett and Shawe-Taylor, 2002)."""
