"""Warm starts and checkpoints."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reference import best_of, covering, whole_lp

import mgen

TESTS = Path(__file__).parents[2]
COSTS, MATRIX, DEMAND, OPTIMUM = covering()
ORACLE = best_of(COSTS, MATRIX)
PAYLOAD = {"path": (1, 2), 3: [None, True, 0.1, "é", {4}, frozenset({5})], "id": np.int32(7)}


def run(demand=DEMAND, **options):
    return mgen.solve(mgen.LinearMaster(demand, min_column_cost=1), ORACLE, **options)


def test_a_warm_start_is_quicker_and_proves_its_own_bound():
    demand = DEMAND * np.linspace(0.85, 0.9, len(DEMAND))
    warm = run(demand, warm_start=run())
    assert warm.bound == pytest.approx(whole_lp(COSTS, MATRIX, demand, demand + np.inf)[1])
    assert len(warm.history) < len(run(demand).history) / 2


def test_a_warm_start_from_another_shape_is_refused():
    with pytest.raises(ValueError, match="warm start does not fit"):
        run(DEMAND[:5], warm_start=run())


def test_a_killed_run_resumes(tmp_path):
    path = tmp_path / "run.checkpoint"
    program = (
        "import os, sys, mgen, reference\n"
        "costs, matrix, demand, _ = reference.covering()\n"
        "mgen.solve(mgen.LinearMaster(demand), reference.best_of(costs, matrix),\n"
        "    checkpoint=sys.argv[1], checkpoint_interval=0,\n"
        "    callback=lambda record: record.iteration == 8 and os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", program, path], cwd=TESTS).returncode == 9
    saved = mgen.load_checkpoint(path)
    assert len(saved.history) == len(saved.columns) == 8
    result = run(checkpoint=path, resume=True)
    assert (result.status, result.objective) == ("optimal", pytest.approx(OPTIMUM))
    assert result.history[:8] == saved.history
    assert result.history[9].columns == 8


def test_aggregates_survive_a_checkpoint(tmp_path):
    options = {"checkpoint": tmp_path / "run", "resume": True}
    first = run(max_columns=5, max_iterations=25, **options)
    second = run(max_iterations=2, **options)
    assert any(isinstance(column, mgen.Aggregate) for column in second.columns)
    cost = sum(weight * COSTS[column.payload] for column, weight in second.expand())
    assert cost == pytest.approx(second.objective)
    assert cost <= first.objective + 1e-9


def test_an_existing_file_is_never_overwritten_unasked(tmp_path):
    path = tmp_path / "notes"
    path.write_text("precious")
    with pytest.raises(FileExistsError, match="resume=True"):
        run(checkpoint=path)
    with pytest.raises(ValueError, match="another kind of file"):
        run(checkpoint=path, resume=True)
    assert path.read_text() == "precious"


def test_another_problems_checkpoint_is_refused_and_kept(tmp_path):
    path = tmp_path / "run"
    run(checkpoint=path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match="belongs to"):
        run(DEMAND[:5], checkpoint=path, resume=True)
    assert path.read_bytes() == content


def test_a_failed_write_leaves_the_old_checkpoint_whole(tmp_path, monkeypatch):
    path = tmp_path / "run"
    run(checkpoint=path, max_iterations=5)
    content = path.read_bytes()

    def full_disk(descriptor):
        raise OSError("disk full")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="disk full") as caught:
        run(checkpoint=path, resume=True)
    assert caught.value.partial_result.columns
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)


def test_cut_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "run"
    run(checkpoint=path)
    content = path.read_bytes()
    path.write_bytes(content[:-20])
    with pytest.raises(ValueError, match="damaged"):
        mgen.load_checkpoint(path)
    newer = json.loads(gzip.decompress(content)) | {"version": 99}
    path.write_bytes(gzip.compress(json.dumps(newer).encode()))
    with pytest.raises(ValueError, match="version 99"):
        mgen.load_checkpoint(path)


def save_payloads(path, *payloads):
    columns = [mgen.Column(1, {0: 1 + n}, payload=payload) for n, payload in enumerate(payloads)]
    mgen.solve(
        mgen.LinearMaster([1], columns=columns), lambda duals: mgen.Priced(), checkpoint=path
    )


def test_payloads_come_back_whole_also_from_a_stored_file(tmp_path):
    save_payloads(tmp_path / "run", PAYLOAD, np.eye(2, dtype=bool))
    for path in (tmp_path / "run", TESTS / "stored" / "version-1.checkpoint"):
        nested, array = (column.payload for column in mgen.load_checkpoint(path).columns)
        assert repr(nested) == repr(PAYLOAD)
        assert repr(array) == repr(np.eye(2, dtype=bool))


def test_points_and_rays_come_back_whole_also_from_a_stored_file(tmp_path):
    columns = [mgen.Point(1, [1], [2, 3], payload="point"), mgen.Ray(2, [1], payload="ray")]
    master = mgen.LinearMaster([2], blocks=1, columns=columns)
    mgen.solve(master, lambda duals: mgen.Priced(), checkpoint=tmp_path / "run")
    for path in (tmp_path / "run", TESTS / "stored" / "version-2.checkpoint"):
        point, ray = mgen.load_checkpoint(path).columns
        assert (repr(point), repr(ray)) == tuple(map(repr, columns))
        assert point.variables.tolist() == [2, 3]


def test_a_payload_that_cannot_be_stored_is_named(tmp_path):
    with pytest.raises(TypeError, match="payload of type range"):
        save_payloads(tmp_path / "run", range(3))
