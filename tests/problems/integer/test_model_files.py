"""What LP and MPS files mean, and which are refused."""

import pickle
import time
from math import inf

import numpy as np
import pyomo.environ as pyo
import pytest

import mgen
from mgen.problems import read_model


@pytest.fixture
def read(tmp_path):
    def read(text, dec="NBLOCKS 0"):
        text = text if isinstance(text, bytes) else text.encode()
        path = tmp_path / ("m.mps" if b"COLUMNS" in text else "m.lp")
        path.write_bytes(text)
        (tmp_path / "m.dec").write_text(dec)
        return read_model(path, tmp_path / "m.dec")

    return read


def lp(objective="x + 2 y", rows="c: x + y <= 4", rest="", head="Maximize"):
    """The objective is on line 2, the rows are on line 4, and the rest starts on line 5."""
    return f"{head}\n obj: {objective}\nSubject To\n {rows}\n{rest}\nEnd\n"


def mps(head="", rows="", columns="", rest="", marked=False):
    """Lines added alone start on line 2 (head), 5 (rows), 8 (columns) or 10 (rest)."""
    marker = " M 'MARKER' 'INTORG'\n" if marked else ""
    return (
        f"NAME t\n{head}ROWS\n N obj\n L c\n{rows}COLUMNS\n x obj 1 c 1\n{marker} y obj 2 c 1\n"
        f"{columns}RHS\n B c 4\n{rest}ENDATA\n"
    )


def bounds(*lines):
    return "BOUNDS\n" + "".join(f" {line}\n" for line in lines)


def domain(model, name):
    place, region = model.names.index(name), model.region
    return region.lower[place], region.upper[place], region.is_integer[place]


def terms(model, values):
    return {name: value for name, value in zip(model.names, values, strict=True) if value}


def last_row(model):
    region = model.region
    return region.row_lower[-1], terms(model, region.matrix.toarray()[-1]), region.row_upper[-1]


@pytest.mark.parametrize(
    ("objective", "costs", "offset"),
    [
        ("", {}, 0),
        ("3", {}, 3),
        ("3 + x - 4 - - y + -2 x + 5", {"x": -1, "y": 1}, 4),
        ("3x+2e1y-.5e1 e1+2e + 1.z", {"x": 3, "y": 20, "e1": -5, "e": 2, "z": 1}, 0),
        ("2 * x \\ + y\n + 1e-17\n y", {"x": 2, "y": 1e-17}, 0),
        ("bin + 2 max - inflow + name", {"bin": 1, "max": 2, "inflow": -1, "name": 1}, 0),
        ("x[1,-2][a] + y(1,2) + z#1.é", {"x[1,-2][a]": 1, "y(1,2)": 1, "z#1.é": 1}, 0),
    ],
)
def test_lp_objectives(objective, costs, offset, read):
    model = read(lp(objective))
    assert (terms(model, model.costs), model.offset) == (costs, offset)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("x =< - 4", (-inf, {"x": 1}, -4)),
        ("x => 4", (4, {"x": 1}, inf)),
        ("1: x == 4", (4, {"x": 1}, 4)),
        ("end: x > -1e20", (-inf, {"x": 1}, inf)),
        ("c: x < INF d : y\n>\n1", (1, {"y": 1}, inf)),
        ("c: >= -1", (-1, {}, inf)),
        ("c: 0.1 x + y + 0.2 x - 0.3 x + y = 1", (1, {"y": 2}, 1)),
        ("end - st <= 4", (-inf, {"end": 1, "st": -1}, 4)),
        ("x <= 1\nLazy Constraints\n late: 1e16 y <= 2", (-inf, {"y": 1e16}, 2)),
    ],
)
def test_lp_constraints(rows, expected, read):
    assert last_row(read(lp(rows=rows))) == expected


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("Bounds\n 3 >= y >= 1", (1, 3, False)),
        ("BOUND\n 2 = y", (2, 2, False)),
        ("Bounds\n 1 <= x\n 2 >= y", (0, 2, False)),
        ("Bounds\n y FREE\n y <= -3", (-inf, -3, False)),
        ("Bounds\n y <= -1\n y >= -3", (-3, -1, False)),
        ("Bounds\n 0 <= y <= -1", (0, -1, False)),
        ("Bounds\n -Infinity <= y <= 1e30\nint\n y", (-inf, inf, True)),
        ("Bounds\n -1.5 <= y <= 3.5\nGenerals\n y", (-1, 3, True)),
        ("Bounds\n -2 <= y <= 5\nBinaries\n x y", (0, 1, True)),
        ("Bounds\n y = 1\nBinary\n y", (1, 1, True)),
        ("Binary\n y\nGeneral\n y\nBounds\n y <= 0", (0, 0, True)),
        ("bin\ngen\nsemi-continuous\nsos", (0, inf, False)),
    ],
)
def test_lp_bounds(rest, expected, read):
    assert domain(read(lp(rest=rest)), "y") == expected


@pytest.mark.parametrize(
    ("text", "maximize"),
    [
        (lp(head="MINIMUM"), False),
        (lp(head="My model\nMaximise") + "Thank you", True),
        ("max x + 2 y s.t. c: x + y <= 4 end", True),
        (mps("OBJSENS\n    MAX\n"), True),
        (mps("OBJSENSE\nMAXIMIZE\n"), True),
        (mps(rest="OBJSENSE MAX\n"), True),
        ("*SENSE:Maximize\n" + mps("OBJSENSE\n MIN\n"), False),
        ("My model\n" + mps().replace("\n ", "\n") + "Thank you", False),
        (mps().replace("\n", "\n  ").replace(" 4", " 0.4D1 $ room"), False),
        (("* größer\n" + mps()).encode("cp1252"), False),
        (mps("OBJNAME\n obj\n").replace(" N obj", " N spare\n N obj"), False),
        (mps(rows=" N spare\n", columns=" y spare 7\n", rest=" B spare 1\n other c 9\n"), False),
    ],
)
def test_one_model_written_in_many_ways(text, maximize, read):
    model = read(text)
    assert (model.maximize, model.costs.tolist(), model.offset) == (maximize, [1, 2], 0)
    assert last_row(model) == (-inf, {"x": 1, "y": 1}, 4)


@pytest.mark.parametrize("name", ["name", "NAME", "RHS", "ENDATA", "BOUNDS", "OBJSENSE", "$y", "1"])
def test_mps_names_that_look_like_something_else(name, read):
    text = mps(rest=bounds("UP B y 3")).replace(" y ", f" {name} ").replace(" c", f" {name}")
    model = read(text, f"NBLOCKS 1 BLOCK 1 {name}")
    assert last_row(model) == (-inf, {"x": 1, name: 1}, 4)
    assert (domain(model, name), model.row_blocks.tolist()) == ((0, 3, False), [1])


@pytest.mark.parametrize(
    ("kind", "extent", "lower", "upper"),
    [
        ("L", 2, 1, 3),
        ("L", -2, 1, 3),
        ("L", 0, 3, 3),
        ("G", -2, 3, 5),
        ("G", 1e30, 3, inf),
        ("E", 2, 3, 5),
        ("E", -2, 1, 3),
    ],
)
def test_mps_ranges(kind, extent, lower, upper, read):
    rest = f" B d 3\nRANGES\n R d {extent} obj 1\n other d 9\n"
    model = read(mps(rows=f"LAZYCONS\n {kind} d\n", columns=" y d 2 d 3\n", rest=rest))
    assert last_row(model) == (lower, {"y": 5}, upper)


@pytest.mark.parametrize(
    ("lines", "marked", "expected"),
    [
        ([], True, (0, 1, True)),
        (["LO B y 0"], True, (0, inf, True)),
        (["MI B y"], True, (-inf, inf, True)),
        (["PL B y"], True, (0, inf, True)),
        (["UP B y 1", "LO B y -1"], True, (-1, 1, True)),
        (["UP B x 1", "UP other y 7"], True, (0, 1, True)),
        (["UP B y -2", "MI B y"], False, (-inf, -2, False)),
        (["UP B y 3", "FR B y 0"], False, (-inf, inf, False)),
        (["UI B y 3.5"], False, (0, 3, True)),
        (["UI B y 1e+30"], False, (0, inf, True)),
        (["LI B y -2.5"], False, (-2, inf, True)),
        (["UP B y 5", "BV B y"], False, (0, 1, True)),
        (["BV B y", "FX B y 1"], False, (1, 1, True)),
        (["BV y 1"], False, (0, 1, True)),
        (["FR y", "LO y -3"], False, (-3, inf, False)),
    ],
)
def test_mps_bounds(lines, marked, expected, read):
    assert domain(read(mps(rest=bounds(*lines), marked=marked)), "y") == expected


FIXED = """NAME          two words
ROWS
 N  the cost
 L  row 1
COLUMNS
    M 1       'MARKER'                 'INTORG'
    x 1       the cost  -1.0           row 1     2.0
    M 2       'MARKER'                 'INTEND'
RHS
              row 1     7.0            the cost  -10
BOUNDS
 UP BND 1     x 1       4.0
ENDATA
"""


def test_a_fixed_file_with_spaces_in_its_names(read):
    model = read(FIXED, "NBLOCKS 1 BLOCK 1 row_1")
    assert (last_row(model), domain(model, "x_1")) == ((-inf, {"x_1": 2}, 7), (0, 4, True))
    assert (model.costs.tolist(), model.offset) == ([-1], 10)


@pytest.mark.parametrize(
    ("text", "line", "fault"),
    [
        ("", 1, "ends without 'End'"),
        ("min\nst\nend", 3, "no variables"),
        (lp(head="Maximize:"), 1, "expected Minimize or Maximize"),
        (lp("x + [ x^2 ] / 2"), 2, "quadratic"),
        (lp("x y"), 2, "not 'y'"),
        (lp("x +"), 2, "not '\\+'"),
        (lp("3 * - x"), 2, "expected a term"),
        (lp("1,5x"), 2, "expected a term"),
        (lp("−x"), 2, "expected a term"),
        (lp("x + nan"), 2, "nan"),
        (lp("x\n + 1e20 y"), 3, "below 1e\\+20"),
        (lp(rows="c: x + [ x * y ] <= 1"), 4, "quadratic"),
        (lp(rows="c: x = 1 -> y <= 3"), 4, "indicator"),
        (lp(rows="c: x + 1 <= 4"), 4, "constants on the left"),
        (lp(rows="c: 0 <= x + y <= 4"), 4, "two-sided"),
        (lp(rows="c: -1 <= x + y <= 4"), 4, "two-sided"),
        (lp(rows="c: x <= 2 + y\n - z <= 1"), 4, "the line to end"),
        (lp(rows="c: x <= 1\n c: y <= 1"), 5, "two constraints are named c"),
        (lp(rows="c: é + è <= 1").encode("cp1252"), 4, "not UTF-8"),
        (lp().encode("utf-16"), 1, "not UTF-8"),
        (lp(rest="Bounds\n x <= -1\n y <= 1"), 6, "x has the upper bound -1"),
        (lp(rest="Bounds\n 1 <= x >= 3"), 6, "do not fit"),
        (lp(rest="Bounds\n 2 x <= 3"), 6, "expected a bound"),
        (lp(rest="Bounds\n x free\n x >= 0"), 7, "takes back"),
        (lp(rest="Bounds\n x <= 3\n x free"), 7, "takes back"),
        (lp(rest="Binary\n x\nBounds\n x <= 5"), 8, "x is binary"),
        (lp(rest="Binary\n x\nGenerl\n y"), 7, "Generl"),
        (lp("x + bin", rest="General\n bin\n x"), 6, "both a keyword and a variable"),
        (lp(rest="Semi-Continuous\n x"), 6, "semi-continuous"),
        (lp(rest="SOS\n s: S1:: x:1 y:2"), 6, "SOS"),
        (lp(rest="User Cuts\n u: x <= 1"), 6, "user cuts"),
        (lp(rest="General Constraints\n g: x = ABS ( y )"), 6, "general constraints"),
        (lp(rest="Minimize\n y"), 5, "one objective"),
        (lp(rest="End\nBinary\n x"), 6, "goes on after"),
        (mps()[:-7], 9, "ends without 'ENDATA'"),
        (mps("OBJSENSE\n"), 3, "lacks its value"),
        (mps("OBJECTSENSE\n MAX\n"), 2, "OBJECTSENSE"),
        (mps(rows=" G obj\n"), 5, "two rows are named obj"),
        (mps(columns=" y d 1\n"), 8, "no row 'd'"),
        (mps(columns=" y obj 1\n"), 8, "two costs"),
        (mps(columns=" z c 1 obj\n"), 8, "one or two rows"),
        *[(mps(columns=f" z c {word}\n"), 8, "a number") for word in ("1,5", "nan", "1_0")],
        (mps(columns=" z c -1e30\n"), 8, "below 1e\\+20"),
        (mps(columns=" S1 s 'MARKER' 'SOSORG'\n"), 8, "SOS"),
        (mps(columns=" z c 1 M 'MARKER' 'INTORG'\n"), 8, "expected a name, 'MARKER'"),
        (mps().replace("RHS\n B", " RHS"), 9, "lack their heading"),
        (mps(rest=" B c 5\n"), 10, "twice"),
        (mps(rest=" obj 5\n"), 10, "only some lines"),
        (mps(rest=bounds("UP B y")), 11, "expected a bound"),
        (mps(rest=bounds("UP z 1")), 11, "no variable 'z'"),
        (mps(rest=bounds("SC B y 3")), 11, "semi-continuous"),
        (mps(rest=bounds("BV B y", "UP B y 5")), 12, "y is binary"),
        (mps(rest=bounds("BV B y", "LO B y 1")), 12, "after BV"),
        (mps(rest="QCMATRIX c\n x x 1\n"), 11, "quadratic"),
        (mps(rest="INDICATORS\n IF c x 1\n"), 11, "indicator"),
        (mps(rest="ENDATA\nQUADOBJ\n x x 1\n"), 11, "goes on after"),
        (FIXED.replace("4.0", "4,0"), 12, "expected a number"),
        (FIXED.replace("BND 1     x 1       4.0", "BND x     4.0"), 12, "no variable"),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_refusal_names_its_line_and_cause(text, line, fault, read):
    with pytest.raises(ValueError, match=rf"line {line}: .*{fault}") as refusal:
        read(text)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


def random_model(random):
    n_rows, n_variables = random.integers(1, 6, 2)

    def numbers(*shape):
        sizes = random.choice([0, 0, 1, 3, 0.1, 1 / 3, 2.5e-7, 7e12], shape)
        return sizes * random.choice([-1, 1], shape)

    kinds, sides = random.choice(list("LGE"), n_rows), numbers(n_rows)
    return mgen.BlockModel(
        numbers(n_variables),
        numbers(n_rows, n_variables),
        np.where(kinds == "L", -inf, sides),
        np.where(kinds == "G", inf, sides),
        -1,
        lower=random.choice([-inf, -2.5, 0, 0, 1], n_variables),
        upper=random.choice([1, 4.5, inf], n_variables),
        integer=random.random(n_variables) < 0.5,
        maximize=random.random() < 0.5,
        offset=random.choice([0, -2.5, 1 / 3]),
        names=random.permutation(["x", "e1", "name", "y(1,2)", "RHS", "info"])[:n_variables],
    )


def as_lp(model, random):
    region = model.region

    def gap():
        return random.choice(["", " ", "\t", "\n ", " \\ a <= remark\n"])

    def total(values):
        return "".join(
            f"{'-' if value < 0 else '+'}{gap()}"
            f"{'' if abs(value) == 1 else abs(value)} {name}{gap()}"
            for name, value in zip(model.names, values, strict=True)
        )

    lines = ["Maximize" if model.maximize else "min", f"obj: {total(model.costs)}{model.offset:+}"]
    lines.append(random.choice(["st", "S.T.", "Subject To", "such that"]))
    for row, values in enumerate(region.matrix.toarray()):
        lower, upper = region.row_lower[row], region.row_upper[row]
        sense, side = ("<=", upper) if lower == -inf else ("=" if lower == upper else ">=", lower)
        lines.append(f"{random.choice(['', f'r{row}:'])}{total(values)}{sense}{gap()}{side}")
    lines.append("Bounds")
    for name, lower, upper in zip(model.names, region.lower, region.upper, strict=True):
        forms = [f"{lower}<={name}<={upper}", f"{name} <= {upper}\n{name} >= {lower}"]
        lines.append(random.choice([*forms, f"{upper} >= {name} >= {lower}"]))
    return "\n".join([*lines, "General", *np.array(model.names)[region.is_integer], "End\n"])


def as_mps(model, random):
    region, is_fixed = model.region, random.random() < 0.5

    def line(kind, first, second="", value=""):
        fields = f" {kind:2} {first:8}  {second:8}  {value}"
        return fields.rstrip() if is_fixed else "\t" + "\t".join(fields.split())

    kinds = np.where(region.row_lower == -inf, "L", np.where(region.row_upper == inf, "G", "E"))
    rows = ["obj", *(f"r{row}" for row in range(len(kinds)))]
    lines = ["NAME", "OBJSENSE", " MAX" if model.maximize else " MIN", "ROWS"]
    lines += [*map(line, ["N", *kinds], rows, strict=True), "COLUMNS"]
    table = np.vstack([model.costs, region.matrix.toarray()])
    for name, column, is_integer in zip(model.names, table.T, region.is_integer, strict=True):
        lines.append(line("", "M", "'MARKER'", "'INTORG'" if is_integer else "'INTEND'"))
        lines += [line("", name, rows[row], column[row]) for row in random.permutation(len(rows))]
    sides = [-model.offset, *np.where(kinds == "L", region.row_upper, region.row_lower)]
    lines += ["RHS", *(line("", "RHS", *pair) for pair in zip(rows, sides, strict=True)), "BOUNDS"]
    for name, lower, upper in zip(model.names, region.lower, region.upper, strict=True):
        lines.append(line("MI", "B", name) if lower == -inf else line("LO", "B", name, lower))
        lines.append(line("UP", "B", name, min(upper, 1e30)))
    return "\n".join([*lines, "ENDATA\n"])


def contents(model):
    region = model.region
    limits = region.row_lower, region.row_upper, region.lower, region.upper, region.is_integer
    return model.names, model.maximize, model.offset, model.costs, region.matrix.toarray(), *limits


@pytest.mark.parametrize("write", [as_lp, as_mps])
def test_a_written_model_is_read_back_exactly_and_a_cut_one_refused(write, read):
    random = np.random.default_rng(0)
    for _ in range(150):
        model = random_model(random)
        text = write(model, random)
        line_end, mark = random.choice(["\n", "\r\n", "\r"]), random.choice(["", "\ufeff"])
        np.testing.assert_equal(
            contents(read(mark + text.replace("\n", line_end))), contents(model)
        )
        with pytest.raises(ValueError, match=r", line \d+: "):
            read(text[: random.integers(len(text) - 1)])


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_the_files_that_pyomo_writes(suffix, read, tmp_path):
    model = pyo.ConcreteModel()
    model.x = pyo.Var([1, 2], domain=pyo.Integers, bounds=(-3, None))
    model.end = pyo.Var(bounds=(None, 0.5))
    model.band = pyo.Constraint(expr=(1, 2 * model.x[1] + 3 * model.x[2], 7.5))
    model.profit = pyo.Objective(expr=model.x[1] + model.end + 10, sense=pyo.maximize)
    path = tmp_path / f"written.{suffix}"
    model.write(str(path), io_options={"symbolic_solver_labels": True})
    assert mgen.solve_model(read(path.read_text())).objective == pytest.approx(8 + 0.5 + 10)


@pytest.mark.parametrize(
    "write",
    [
        lambda names: lp(" + ".join(names), rest="General\n" + " ".join(names)),
        lambda names: lp(rows="\n".join(f"{name} - x <= 1" for name in names)),
        lambda names: lp(rest="Bounds\n" + "\n".join(f"-2 <= {name} <= -1" for name in names)),
        lambda names: mps(columns="".join(f" {name} c 1\n" for name in names)),
    ],
)
def test_time_grows_with_the_size_and_no_faster(write, read):
    def seconds(count):
        text, start = write([f"v{number}" for number in range(count)]), time.thread_time()
        assert len(read(text).names) == count + 2
        return time.thread_time() - start

    assert seconds(40_000) < 4 * 20 * seconds(2_000) + 0.2
