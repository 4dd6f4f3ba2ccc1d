"""PSDBoost: a Mahalanobis metric from triplets (Shen, Welsh and Wang, NIPS 2008)."""
