"""From a data file to a saved model."""

import time
import warnings
from pathlib import Path
from typing import Any

from sklearn.utils import get_tags

from mgen import Indices

from ...shared.dense import dense
from ..saved.export import export, with_neighbors
from ..saved.model import SavedModel
from ..saved.store import save_model
from ..tables.labels import USUAL_NAMES, class_numbers
from ..tables.reading import read_table
from ..tables.scaling import Scaling
from ..tables.training import Training, prepare
from .options import Files, Reading
from .outputs import check_outputs, plotter
from .solving import report

MAX_CLASSES = 300  # where each pair of classes gets a classifier


def fit(
    estimator: Any, files: Files, reading: Reading, *, scale: bool, voters: int | None = None
) -> dict[str, Any]:
    """Fit, save, score and plot, and return the report. `voters` is given for a metric.

    Every file is read or checked first, so that no long fit is lost to a fault in one.
    """
    check_outputs({"--out": files.out, "--plot": files.plot}, [files.data, files.test])
    draw = files.plot and plotter(files.plot)
    training = prepare(
        read_table(files.data, reading.expecting([files.label] if files.label else USUAL_NAMES)),
        files.label,
        files.ignore or (),
        files.categorical or (),
        None if voters else MAX_CLASSES,
    )
    test = files.test and _read_test(files.test, reading, training)

    started = time.perf_counter()
    schema, points, classes, labels = training
    if not get_tags(estimator).input_tags.sparse:
        points = dense(points)
    scaling = Scaling.fitted_to(points) if scale else Scaling.none(schema.n_features)
    points = scaling.apply(points)
    try:
        estimator.fit(points, labels)
    except KeyboardInterrupt:
        if not hasattr(estimator, "result_"):
            raise
    rule = export(estimator)
    if voters:
        rule = with_neighbors(rule, points, labels, voters)
    model = SavedModel(schema, scaling, classes, rule)
    seconds = time.perf_counter() - started

    # With several runs, one that a limit ended speaks for all.
    runs = [*getattr(estimator, "results_", []), estimator.result_]
    result = next((run for run in runs if run.status not in ("optimal", "converged")), runs[-1])
    facts = report(result) | {
        "seconds": seconds,
        "rows": len(labels),
        "features": schema.n_features,
    }
    if schema.label is not None:
        facts["label"] = schema.names[schema.label] if schema.names else schema.label + 1
    facts["classes"] = len(classes)
    if files.out:
        save_model(model, files.out)
        facts["model"] = str(files.out)
    elif not (test or draw):
        warnings.warn("the model is not saved without --out", stacklevel=2)
    if estimator.result_.status == "interrupted":  # scoring can take as long as fitting
        return facts | {"status": estimator.result_.status, "message": estimator.result_.message}
    if test:
        predicted = model.classify(scaling.apply(test[0]))
        facts["test_score"] = float((predicted == test[1]).mean())
    if draw:
        draw(result)
    return facts


def _read_test(path: Path, reading: Reading, training: Training) -> tuple[Any, Indices]:
    table = read_table(path, reading.expecting(training.schema.names or ()))
    points, labels = training.schema.points(table), training.schema.label_of(table)
    if labels is None:
        raise ValueError(f"{path} lacks the label column, so it cannot be scored")
    return points, class_numbers(*labels, training.classes)
