from .psdboost.estimator import PSDBoost as PSDBoost
from .svm.estimator import KernelSVC as KernelSVC
from .lpboost.estimator import LPBoostClassifier as LPBoostClassifier
