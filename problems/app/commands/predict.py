"""`mgen predict`."""

import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .options import FORMATS, Reading, spread_options


@spread_options
def predict(
    *,
    model: Annotated[Path, Argument(metavar="MODEL", help="A model that mgen fit saved.")],
    data: Annotated[Path, Argument(metavar="DATA", help=FORMATS)],
    transform: Annotated[
        Path | None,
        Option(metavar="CSV", help="Also write the data as a psdboost model's metric maps them."),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object, with predictions and test_score.")
    ] = False,
    reading: Reading,
) -> None:
    """Print a saved model's label for each row, one a line.

    Columns are matched by name, in any order and letter case, and others are passed over. If DATA
    has the labels too, the accuracy goes to standard error.
    """
    from ..saved.store import load_model
    from ..tables.reading import read_table
    from .outputs import check_outputs, write_points

    check_outputs({"--transform": transform}, [model, data])
    saved = load_model(model)
    table = read_table(data, reading.expecting(saved.schema.names or ()))
    features, given = saved.features(table), saved.schema.label_of(table)
    if transform:
        labels = None
        if given:
            texts, places = given[0].texts(given[1])
            labels = [texts[place] for place in places.tolist()]
        write_points(transform, saved.project(features), labels)
        if not len(saved.classes_):
            return
    numbers = saved.classify(features)
    names = [str(label) for label in saved.classes_.tolist()]
    score = _score(given, names, numbers)
    if as_json:
        print(json.dumps({"predictions": saved.classes_[numbers].tolist(), "test_score": score}))
    else:
        print("\n".join([names[number] for number in numbers.tolist()]))
    sys.stdout.flush()
    if score is not None and not as_json:
        print(f"accuracy on {len(numbers)} rows: {score:.2%}", file=sys.stderr)


def _score(given: Any, classes: list[str], predicted: Any) -> float | None:
    """The accuracy, if every row has its label."""
    from ..tables.labels import class_numbers

    if given is None:
        return None
    try:
        return float((class_numbers(given[0], given[1], classes) == predicted).mean())
    except ValueError as error:
        warnings.warn(f"no accuracy is computed: {error}", stacklevel=2)
        return None
