import gzip
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgen
from mgen.problems import read_assignment, read_bpplib, read_dimacs, read_model

LP = """Maximize
 profit: 5 a + 4 b + 3 c + 2 d
Subject To
 first: 2 a + 3 b <= 4
 second: 2 c + d <= 2
 shared: a + c <= 1
Binary
 a b c d
End
"""
DEC = "PRESOLVED\n0\nNBLOCKS\n2\nBLOCK 1\nfirst\nBLOCK 2\nsecond\nMASTERCONSS\nshared\n"
FILES = {
    "bpp": (read_bpplib, "3\n10\n6\n5\n5\n"),
    "csp": (read_bpplib, "2\n10\n6 1\n5 2\n"),
    "gap": (read_assignment, "2 2\n1 9\n8 2\n3 3\n3 3\n4 4\n"),
    "col": (read_dimacs, "c a path\np edge 3 2\ne 1 2\ne 2 3\n"),
}
VARIANTS = [
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace(" ", "\t"),
    lambda text: "\ufeff" + text,
    lambda text: text.replace("\n", "  \n\n"),
    lambda text: text.rstrip(),
]


def saved(folder, text, name="instance"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize("kind", FILES)
def test_ordinary_variants_read_alike(kind, tmp_path):
    read, text = FILES[kind]
    clean = read(saved(tmp_path, text))
    for variant in [*VARIANTS, str.upper, lambda text: "My instance\n# a remark\n" + text]:
        np.testing.assert_equal(read(saved(tmp_path, variant(text))), clean)


@pytest.mark.parametrize("kind", FILES)
def test_a_missing_or_extra_line_is_refused_with_its_line(kind, tmp_path):
    read, text = FILES[kind]
    lines = text.splitlines(keepends=True)
    for broken in (lines[:-1], [*lines, lines[-1].replace("e 2", "e 1")]):
        with pytest.raises(ValueError, match=r"line \d"):
            read(saved(tmp_path, "".join(broken)))


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_bpplib, "99999999999\n10\n"),
        (read_assignment, "99999 99999\n"),
        (read_dimacs, "p edge 99999999 1"),
    ],
)
def test_absurd_sizes_are_refused(read, text, tmp_path):
    with pytest.raises(ValueError, match="must be an integer from"):
        read(saved(tmp_path, text))


@given(st.sampled_from(list(FILES)), st.integers(0, 40), st.text("0123456789 \n.-epx,", max_size=5))
def test_damage_gives_a_result_or_a_value_error(tmp_path_factory, kind, place, insertion):
    read, text = FILES[kind]
    path = saved(tmp_path_factory.mktemp("files"), text[:place] + insertion + text[place + 1 :])
    try:
        outcome = read(path)
    except ValueError as error:
        outcome = str(error)
    assert isinstance(outcome, tuple) or ", line " in outcome


def test_model_files_and_their_variants(tmp_path):
    for variant in [str, *VARIANTS]:
        model = read_model(
            saved(tmp_path, variant(LP), "M.LP"), saved(tmp_path, variant(DEC).lower())
        )
        assert model.row_blocks.tolist() == [1, 2, -1]
        assert mgen.solve_model(model).objective == 7
    (tmp_path / "m.lp.gz").write_bytes(gzip.compress(LP.encode()))
    assert read_model(tmp_path / "m.lp.gz", saved(tmp_path, DEC)).maximize


@pytest.mark.parametrize(
    ("program", "dec", "message"),
    [
        (LP[:-20], DEC, "line 6: the file ends without 'End'"),
        (LP.replace("2 d\n", "[ 2 d ^ 2 ] / 2\n", 1), DEC, "quadratic"),
        (LP.replace("<= 4", "<= <="), DEC, "line 4: expected a term .* not '<= <='"),
        (LP, DEC.replace("second", "third"), "line 8: the model has no constraint 'third'"),
        (LP, DEC + "first\n", "listed in two places"),
        (LP, DEC[:35], "ends after 1 of 2 blocks"),
        (LP, "", "expected NBLOCKS"),
    ],
)
def test_bad_model_files_are_explained(program, dec, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_model(saved(tmp_path, program, "m.lp"), saved(tmp_path, dec))


@pytest.mark.parametrize(
    ("command", "kind", "objective", "solution"),
    [
        ("cutting-stock", "csp", 2, [{"count": 1, "items": [6]}, {"count": 1, "items": [5, 5]}]),
        ("assignment", "gap", 3, [0, 1]),
        ("coloring", "col", 2, [1, 0, 1]),
        ("model", None, 5, {"a": 1, "b": 0, "c": 0, "d": 0}),
    ],
)
def test_the_commands_print_their_solutions(command, kind, objective, solution, tmp_path):
    text = FILES[kind][1] if kind else LP.replace("3 c + 2 d", "0.5 c - 2 d")
    arguments = [saved(tmp_path, text, "m.lp"), *([] if kind else ["--dec", saved(tmp_path, DEC)])]
    program = [sys.executable, "-m", "mgen", "solve", command, *arguments, "--json"]
    report = json.loads(subprocess.run(program, capture_output=True, check=True).stdout)
    assert (report["status"], report["objective"]) == ("optimal", objective)
    assert report["solution"] == solution


MPS = """NAME small
ROWS
 N profit
 L first
COLUMNS
 a profit 5 first 2
 b profit 4 first 3
RHS
 rhs first 4 profit -1
ENDATA
"""
ONE_BLOCK = "NBLOCKS 1 BLOCK 1 first"


@pytest.mark.parametrize(
    "text",
    [
        MPS.replace("ROWS", "OBJSENSE MAXIMIZE\nROWS"),
        MPS.replace("ROWS", "OBJSENSE\n    MAX\nOBJNAME\n profit\nROWS"),
        "*SENSE:Maximize\n" + MPS,
    ],
)
def test_every_way_to_maximise_in_an_mps_file(text, tmp_path):
    model = read_model(saved(tmp_path, text, "m.mps"), saved(tmp_path, ONE_BLOCK))
    assert mgen.solve_model(model).objective == pytest.approx(11)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ROWS", "OBJNAME other\nROWS", "other is no N row"),
        ("COLUMNS", "USERCUTS\n L late\nCOLUMNS", "USERCUTS"),
        ("ENDATA", "BOUNDS\n UP set b -2\nENDATA", "b has the upper bound -2"),
        ("RHS", " a first 1\nRHS", "stand together"),
    ],
)
def test_mps_files_that_would_be_misread_are_refused(old, new, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_model(saved(tmp_path, MPS.replace(old, new), "m.mps"), saved(tmp_path, ONE_BLOCK))


def test_lp_files_with_brackets_odd_spaces_and_tiny_numbers(tmp_path):
    text = "Maximize\n x[1,a] +\xa02 y\nSubject To\n row[0]: 1e-10 x[1,a] + 1e-10 y <= 4e-10\nEnd"
    dec = saved(tmp_path, "NBLOCKS 1 BLOCK 1 row[0]")
    result = mgen.solve_model(read_model(saved(tmp_path, text, "m.lp"), dec))
    assert result.solution == pytest.approx({"x[1,a]": 0, "y": 4})
    with pytest.raises(ValueError, match="line 4"):
        read_model(saved(tmp_path, text.replace("<=", "<= <="), "m.lp"), dec)
    with pytest.raises(ValueError, match="Its first is named"):
        read_model(saved(tmp_path, text.replace("row[0]:", ""), "m.lp"), dec)
