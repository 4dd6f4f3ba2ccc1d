"""The subcommands of `mgen fit`. Their options are the estimators' parameters."""

from dataclasses import fields
from importlib import import_module
from typing import Annotated, Any

from typer import Option

from .options import Files, Reading, spread_options
from .solving import Gap, TimeLimit

_Report = dict[str, Any]
_AUTO = "NUMBER|auto"
_WORDS_FOR_NUMBERS = {"nu": ["auto"], "temperature": ["auto"], "gamma": ["scale", "auto"]}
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
    is_tuned = nu.lower() == temperature.lower() == "auto"  # which scales by itself
    return _fit("PSDBoost", locals(), scale and not is_tuned)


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
    return _fit("LPBoostClassifier", locals(), scale=False)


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
    if kernel.lower() not in ("rbf", "linear", "poly", "sigmoid"):
        raise ValueError(f"--kernel takes rbf, linear, poly or sigmoid, not {kernel!r}")
    return _fit("KernelSVC", locals() | {"verbose": progress}, scale)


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
    specs = [_kernel(spec) for spec in kernels] if kernels else None
    # The default kernels scale by themselves.
    return _fit("MultipleKernelSVC", locals() | {"kernels": specs}, scale and bool(kernels))


def _fit(estimator: str, options: dict[str, Any], scale: bool) -> _Report:
    """Fit the estimator of this name, with each of the options that is one of its parameters."""
    from .fit import fit

    kind = getattr(import_module("mgen.problems"), estimator)
    parameters = {each.name: options[each.name] for each in fields(kind) if each.name in options}
    for name, value in parameters.items():
        if isinstance(value, str):
            words = _WORDS_FOR_NUMBERS.get(name)
            parameters[name] = _number_or(value, f"--{name}", *words) if words else value.lower()
    if options.get("balanced"):
        parameters["class_weight"] = "balanced"
    files, reading, voters = options["files"], options["reading"], options.get("voters")
    return fit(kind(**parameters), files, reading, scale=scale, voters=voters)


def _kernel(spec: str) -> dict[str, Any]:
    name, _, value = spec.lower().partition(":")
    if name == "rbf":
        return {"kernel": name, "gamma": _number_or(value or "scale", "rbf:", "scale", "auto")}
    if name == "poly" and (value or "3").isdecimal():
        return {"kernel": name, "degree": int(value or "3"), "coef0": 1.0}
    if name == "linear" and not value:
        return {"kernel": name}
    raise ValueError(f"--kernel takes linear, rbf, rbf:GAMMA, poly or poly:DEGREE, not {spec!r}")


def _number_or(text: str, option: str, *words: str) -> float | str:
    """An option's value, which is a number or one of these words."""
    if text.lower() in words:
        return text.lower()
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{option} takes a number or {' or '.join(words)}, not {text!r}") from None
