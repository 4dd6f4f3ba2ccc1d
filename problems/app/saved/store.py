"""Saved models: NumPy's .npz archive of plain arrays, one of which is a JSON header.

docs/saved-models.md defines the format. Every later release must read every earlier version.
"""

import json
import os
import zipfile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mgen import atomic_write

from ..tables.scaling import Scaling
from ..tables.schema import Schema
from .arrays import Arrays, Rule
from .model import SavedModel

FORMAT, VERSION = "mgen model", 1
MAX_BYTES = 16_000_000_000


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    n_neighbors: int = 3,
) -> None:
    """Write a fitted estimator or a `SavedModel`. A kill leaves an older file whole.

    A PSDBoost metric predicts only if it is saved with points X (n, D) and their classes y (n,), of
    which the `n_neighbors` nearest then vote.
    """
    if (X is not None or y is not None) and not hasattr(model, "components_"):
        raise ValueError("X and y are only for a fitted PSDBoost")
    if not isinstance(model, SavedModel):
        from .export import from_estimator  # loading a model need not import the estimators

        model = from_estimator(model, X, y, n_neighbors)
    schema = model.schema
    header = {
        "format": FORMAT,
        "version": VERSION,
        "kind": model.kind,
        "classes": model.classes_.tolist(),
        "width": schema.width,
        "names": schema.names,
        "label": schema.label,
        "categories": schema.categories,
        "first_index": schema.first_index,
        "settings": model.rule.settings,
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8),
        "used": schema.used,
        "fills": schema.fills,
        "offsets": model.scaling.offsets,
        "units": model.scaling.units,
    }
    with atomic_write(path) as file:
        np.savez(file, **(model.rule.arrays | arrays))


def load_model(path: str | os.PathLike[str]) -> SavedModel:
    """Read a saved model, which runs no code. Raises ValueError for any other or damaged file."""
    with open(path, "rb") as file:
        try:
            if sum(part.file_size for part in zipfile.ZipFile(file).filelist) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if header["format"] != FORMAT:
                    raise ValueError(f"its format is {header['format']!r}")
                if header["version"] == VERSION:
                    return _from_parts(header, dict(archive))
            fault = f"it has version {header['version']!r}, and this mgen reads version {VERSION}"
        except Exception as error:  # zipfile and NumPy raise errors of many kinds on damage
            fault = f"it is damaged, or another kind of file ({error})"
    raise ValueError(f"{path} cannot be read as a model: {fault}")


def _from_parts(header: dict[str, Any], stored: dict[str, np.ndarray]) -> SavedModel:
    arrays, width, names = Arrays(stored), int(header["width"]), header["names"]
    used = arrays.indices("used", (None,), width)
    categories = {int(column): list(values) for column, values in header["categories"].items()}
    is_sound = len(used) and (names is None or len(names) == width) and all(categories.values())
    if not (
        is_sound and 0 <= (header["label"] or 0) < width and np.isin([*categories], used).all()
    ):
        raise ValueError("its columns contradict each other")
    fills = arrays.floats("fills", used.shape, finite=False)
    schema = Schema(width, used, fills, names, header["label"], categories, header["first_index"])
    scaling = Scaling(*(arrays.floats(name, (schema.n_features,)) for name in ("offsets", "units")))
    rule = Rule(header["kind"], header["settings"], stored)
    return SavedModel(schema, scaling, header["classes"], rule)
