from .lpboost.estimator import LPBoostClassifier as LPBoostClassifier
from .mkl.estimator import MultipleKernelSVC as MultipleKernelSVC
from .psdboost.estimator import PSDBoost as PSDBoost
from .svm.estimator import KernelSVC as KernelSVC
