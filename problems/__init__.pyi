from .psdboost.estimator import PSDBoost as PSDBoost
