"""The subcommands of `mgen fit`. Their options are the estimators' parameters."""

from typing import Annotated, Any

from typer import Option

from .options import Files, Reading, number_or, spread_options
from .solving import Gap, TimeLimit

_Report = dict[str, Any]
_AUTO = "NUMBER|auto"
_Nu = Annotated[
    str, Option(metavar=_AUTO, help="The share of the margins, in (0, 1], whose mean is maximised.")
]
_MaxIterations = Annotated[int | None, Option(min=1, help="Stop after this many iterations.")]
_MaxColumns = Annotated[int | None, Option(min=1, help="The most columns that the master holds.")]
_C = Annotated[float, Option("--C", "-C", "--c", help="The price of a margin violation.")]
_Balanced = Annotated[
    bool, Option("--balanced", help="Weigh each class alike, however few rows it has.")
]
_Scale = Annotated[
    bool, Option(help="Free the features of their units. The model keeps the factors.")
]
_Seed = Annotated[
    int, Option("--seed", "--random-state", min=0, max=2**32 - 1, help="For random draws.")
]
_CacheSize = Annotated[float, Option(help="The MiB of kernel values to keep.")]
_Degree = Annotated[int, Option(min=0, help="Of the poly kernel.")]
_Coef0 = Annotated[float, Option(help="The constant in the poly and sigmoid kernels.")]


@spread_options
def psdboost(
    *,
    files: Files,
    nu: _Nu = "auto",
    loss: Annotated[
        str, Option(metavar="NAME", help="hinge, exponential, logistic or auto.")
    ] = "auto",
    temperature: Annotated[
        str, Option(metavar=_AUTO, help="To a smooth loss what --nu is to the hinge.")
    ] = "auto",
    n_components: Annotated[
        int | None, Option(min=1, help="Keep only this many directions of the metric.")
    ] = None,
    n_neighbors: Annotated[
        int, Option(min=1, help="Neighbours and impostors of each point in the triplets.")
    ] = 3,
    voters: Annotated[int, Option(min=1, help="The nearest neighbours that predict.")] = 3,
    max_triplets: Annotated[int, Option(min=1, help="Draw anchors beyond this.")] = 1_000_000,
    master: Annotated[str, Option(metavar="NAME", help="factored, or the slower lp.")] = "factored",
    gap: Gap = 1e-4,
    time_limit: TimeLimit = None,
    max_iterations: _MaxIterations = None,
    max_columns: _MaxColumns = None,
    random_state: _Seed = 0,
    scale: _Scale = True,
    reading: Reading,
    progress: bool = False,
) -> _Report:
    """Learn a metric, which predicts by nearest neighbours."""
    from ... import PSDBoost
    from .fit import fit

    estimator = PSDBoost(
        number_or(nu, "--nu", "auto"),
        loss=loss.lower(),
        temperature=number_or(temperature, "--temperature", "auto"),
        n_components=n_components,
        n_neighbors=n_neighbors,
        max_triplets=max_triplets,
        master=master.lower(),
        gap=gap,
        time_limit=time_limit,
        max_iterations=max_iterations,
        max_columns=max_columns,
        random_state=random_state,
        progress=progress,
    )
    is_tuned = estimator.nu == estimator.temperature == "auto"  # which scales by itself
    return fit(estimator, files, reading, scale=scale and not is_tuned, voters=voters)


@spread_options
def lpboost(
    *,
    files: Files,
    nu: _Nu = "auto",
    balanced: _Balanced = False,
    master: Annotated[str, Option(metavar="NAME", help="multipliers or lp.")] = "multipliers",
    gap: Gap = 1e-4,
    time_limit: TimeLimit = None,
    max_iterations: _MaxIterations = None,
    max_columns: _MaxColumns = None,
    reading: Reading,
    progress: bool = False,
) -> _Report:
    """Boost decision stumps to the largest soft margin."""
    from ... import LPBoostClassifier
    from .fit import fit

    estimator = LPBoostClassifier(
        number_or(nu, "--nu", "auto"),
        class_weight="balanced" if balanced else None,
        master=master.lower(),
        gap=gap,
        time_limit=time_limit,
        max_iterations=max_iterations,
        max_columns=max_columns,
        progress=progress,
    )
    return fit(estimator, files, reading, scale=False)


@spread_options
def svm(
    *,
    files: Files,
    C: _C = 1.0,
    kernel: Annotated[str, Option(metavar="NAME", help="rbf, linear, poly or sigmoid.")] = "rbf",
    gamma: Annotated[
        str, Option(metavar="NUMBER|scale|auto", help="The kernel's, on the scaled features.")
    ] = "scale",
    degree: _Degree = 3,
    coef0: _Coef0 = 0.0,
    balanced: _Balanced = False,
    tol: Annotated[float, Option(help="Stop when no KKT violation is larger.")] = 1e-3,
    max_iter: Annotated[
        int, Option(min=-1, help="The most SMO steps for a pair of classes. -1 follows its size.")
    ] = -1,
    cache_size: _CacheSize = 200,
    scale: _Scale = True,
    reading: Reading,
    progress: bool = False,
) -> _Report:
    """Fit a kernel support vector machine."""
    from ... import KernelSVC
    from .fit import fit

    if kernel.lower() not in ("rbf", "linear", "poly", "sigmoid"):
        raise ValueError(f"--kernel takes rbf, linear, poly or sigmoid, not {kernel!r}")
    estimator = KernelSVC(
        C,
        kernel=kernel.lower(),
        gamma=number_or(gamma, "--gamma", "scale", "auto"),
        degree=degree,
        coef0=coef0,
        class_weight="balanced" if balanced else None,
        tol=tol,
        max_iter=max_iter,
        cache_size=cache_size,
        verbose=progress,
    )
    return fit(estimator, files, reading, scale=scale)


@spread_options
def mkl(
    *,
    files: Files,
    C: _C = 1.0,
    kernels: Annotated[
        list[str] | None,
        Option(
            "--kernel",
            metavar="SPEC",
            help="linear, rbf, rbf:GAMMA, poly or poly:DEGREE. May be repeated. By default a "
            "linear kernel and four RBF kernels.",
        ),
    ] = None,
    normalize: Annotated[bool, Option(help="Divide each kernel by its variance.")] = True,
    balanced: _Balanced = False,
    gap: Gap = 1e-3,
    time_limit: TimeLimit = None,
    max_iterations: _MaxIterations = None,
    cache_size: _CacheSize = 200,
    scale: _Scale = True,
    reading: Reading,
    progress: bool = False,
) -> _Report:
    """Fit an SVM on the best mix of several kernels."""
    from ... import MultipleKernelSVC
    from .fit import fit

    estimator = MultipleKernelSVC(
        [_kernel(spec) for spec in kernels] if kernels else None,
        C=C,
        normalize=normalize,
        class_weight="balanced" if balanced else None,
        gap=gap,
        time_limit=time_limit,
        max_iterations=max_iterations,
        cache_size=cache_size,
        progress=progress,
    )
    # The default kernels scale by themselves.
    return fit(estimator, files, reading, scale=scale and bool(kernels))


def _kernel(spec: str) -> dict[str, Any]:
    name, _, value = spec.lower().partition(":")
    if name == "rbf":
        return {"kernel": name, "gamma": number_or(value or "scale", "rbf:", "scale", "auto")}
    if name == "poly" and (value or "3").isdecimal():
        return {"kernel": name, "degree": int(value or "3"), "coef0": 1.0}
    if name == "linear" and not value:
        return {"kernel": name}
    raise ValueError(f"--kernel takes linear, rbf, rbf:GAMMA, poly or poly:DEGREE, not {spec!r}")
