import bz2
import csv
import gzip
import io
import lzma
import warnings
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from mgen.problems.app.tables import reading
from mgen.problems.app.tables.options import ReadOptions
from mgen.problems.app.tables.reading import read_table
from mgen.problems.app.tables.training import prepare

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])

CLEAN = "width,price,kind\n1.5,1200,01\n-2.25,35,NA\n3,7000,1.0\n0.125,4,True\n5,60,01\n"
POINTS = [[1.5, 1200], [-2.25, 35], [3, 7000], [0.125, 4], [5, 60]]
LABELS = ["01", "NA", "1.0", "True", "01"]
BODY = CLEAN.partition("\n")[2]
GERMAN = "width;price;kind\n1,5;1.200;01\n-2,25;35;NA\n3;7.000;1.0\n0,125;4;True\n5;60;01\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", label=None, ignore=(), categorical=(), **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(tmp_path / name, ReadOptions(**options))
        _, points, classes, labels = prepare(table, label, ignore, categorical)
        points = points.toarray() if hasattr(points, "toarray") else points
        return points.tolist(), [classes[number] for number in labels]

    return read


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quotes after spaces": CLEAN.replace(",01", ', "01"'),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "declared separator": "sep=;\r\n" + GERMAN,
    "byte order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "title": "Größen, as of May, 2024, v2\n\n" + CLEAN,
    "padded title": "Sales,,\nExported,2024,\n,,\n" + CLEAN,
    "comment": "# made by hand, twice\n" + BODY,
    "title as wide as the table": "Sales, May, v2\n\n" + CLEAN,
    "wide title and no header": "Sales, May\n\n" + BODY,
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ",").replace("1,0", "1.0"),
    "empty rows": CLEAN.replace("\n3", "\n,,\n\n3") + ",,\n",
    "blank rows": CLEAN.replace("\n3", "\n  \n,\n3"),
    "no header": BODY,
    "title and no header": "Sales\n" + BODY,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": "width,price,kind\n" + BODY.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "numbers as names": "2019,2020,kind\n" + BODY,
    "pandas' names": "0,1,2\n" + BODY,
    "formatted": CLEAN.replace("1200", '"$1,200"')
    .replace("-2.25", "(2.25)")
    .replace("0.125", "12.5%"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it_gives_the_clean_result(read, name):
    hint = ["kind"] if name == "numbers as names" else []
    assert read(VARIANTS[name], expected_names=hint) == (POINTS, LABELS)


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".XZ", lzma)])
def test_packed_files(read, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert read(packed, "data.csv" + suffix) == (POINTS, LABELS)
    with pytest.raises(ValueError, match="cannot be read"):
        read(packed[:-9], "data.csv" + suffix)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no rows"),
        (CLEAN[:-7], "line 6: 1 fields"),
        (CLEAN[:-3], "line 6, column 'kind': the label is missing"),
        (CLEAN + "1,2,3,4\n", "line 7: 4 fields"),
        (CLEAN.replace("price,", ""), "line 1: 2 fields"),
        ("x,1\n" + BODY, "line 1: 2 fields"),
        (CLEAN.replace("NA", '"NA'), "line 3: a quote is left open"),
        (CLEAN.replace("\n3,", "\n\n\n3 cm,"), "line 6, column 'width': '3 cm' is not a number"),
        (CLEAN + CLEAN, "line 7, column 'width'"),
        (CLEAN.replace("35", "1e999"), "line 3, column 'price': the number is infinite"),
        (CLEAN.replace("35", "$35").replace("60", "€60"), "mixes currencies"),
        (CLEAN.replace("price", "width"), "columns 1 and 2 are both named 'width'"),
        (CLEAN + "8,8299,Total\n", "line 7.*summary row"),
        (CLEAN + ",,Source: us\n", "line 7.*no feature at all"),
        ("a;b\n1,5;x\n2,5;y\n3,5;x\n0.5;y\n", "line 5.*another decimal mark"),
        ("a;b\n1.200;x\n35;y\n", "line 2.*may be 1.2 or 1200: give --decimal"),
        ('a,b\n"1,200",x\n35,y\n', "line 2.*may be 1200 or 1.2: give --decimal"),
        ("1.5x,7,0\n2,3,1\n4,5,0\n", "line 1: this may be a header or data"),
        ("1,5 x\n2,5 y\n", "commas or spaces"),
        ("a,b\n1,x\n2,x\n", "only one class"),
        ("a,b\n" + "".join(f"1,{n / 7}\n" for n in range(50)), "50 values in 50 rows"),
        (CLEAN.replace("NA", "Nä").encode("cp1252"), "line 3: not utf-8 text.*--encoding"),
        (CLEAN.encode("utf-16-le"), "line 1: a zero byte"),
        ("1," * 100_001 + "1\n", "line 1: more than 100,000 columns"),
    ],
    ids=lambda value: repr(value)[-25:],
)
def test_a_broken_or_ambiguous_table_is_refused_with_its_cause(read, content, fault):
    with pytest.raises(ValueError, match=fault):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    assert read("a;b\n1.200;x\n35;y\n", decimal=",")[0] == [[1200], [35]]
    assert read("a;b\n1.200;x\n35;y\n", decimal=".")[0] == [[1.2], [35]]
    assert read("7,1,3\n" + BODY, header=True) == (POINTS, LABELS)
    assert read(CLEAN.replace(",", ":"), separator=":") == (POINTS, LABELS)
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == (POINTS, LABELS)
    assert read(CLEAN, label=" WIDTH", ignore=["3"])[1] == ["1.5", "-2.25", "3", "0.125", "5"]


def test_the_size_limit_counts_unpacked_bytes(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="more than 1,000 bytes"):
        read(gzip.compress(CLEAN.encode() * 100), "data.csv.gz")


def test_ids_dates_text_and_gaps_are_each_reported(read):
    rows = [
        f"{n},p{n},2024-01-0{n % 3 + 1},{['Red', 'red', 'NA'][n % 3]},{n % 5},{n % 2}"
        for n in range(12)
    ]
    text = "RowId,name,day,colour,size,label\n" + "\n".join(rows).replace(",4,", ",n/a,")
    with warnings.catch_warnings(record=True, action="always") as caught:
        points, _ = read(text)
    assert points[:5] == [[0, 1, 0], [0, 1, 1], [1, 0, 2], [0, 1, 3], [0, 1, 1]]
    said = " ".join(str(each.message) for each in caught)
    for words in (
        "'RowId' is ignored",
        "'name' is ignored",
        "'day' is ignored",
        "columns 'colour'",
        "2 in column 'size'",
    ):
        assert words in said
    assert len(read(text, categorical=["day", "size"])[0][0]) == 3 + 2 + 5


def test_a_workbook_with_a_title_a_margin_and_notes(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Sales"], [], [None, "width", "price", "kind"]]:
        sheet.append(row)
    for point, label in zip(POINTS, [1, "NA", "1.0", True, "01"], strict=True):
        sheet.append([None, *point, label])
    sheet["D4"].number_format = "00"
    book.save(tmp_path / "data.xlsx")
    assert read(None, "data.xlsx") == (POINTS, LABELS)
    book.copy_worksheet(sheet)["B6"] = "#DIV/0!"
    book.save(tmp_path / "data.xlsx")
    assert read(None, "data.xlsx", sheet="data") == (POINTS, LABELS)
    with pytest.raises(ValueError, match=r"--sheet.*'Data Copy'"):
        read(None, "data.xlsx")
    with pytest.raises(ValueError, match="row 6, column 'width'"):
        read(None, "data.xlsx", sheet="Data Copy")


def test_a_stored_number_keeps_its_point_beside_text_with_decimal_commas(read, tmp_path):
    frame = pd.DataFrame({"a": [1.125, 2.375], "b": ["1,5", "2,5"], "label": ["x", "y"]})
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    assert read(None, "data.xlsx")[0] == [[1.125, 1.5], [2.375, 2.5]]


def test_parquet(read, tmp_path):
    frame = pd.DataFrame(POINTS, columns=["width", "price"], index=[9, 3, 4, 1, 0])
    for labels in (pd.Categorical(LABELS), [1.0, 2, 1, 2, 1], [True, False, True, True, True]):
        frame.assign(kind=labels).to_parquet(tmp_path / "data.parquet")
        assert read(None, "data.parquet") == (POINTS, list(map(str, pd.Series(labels))))


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.xls", "data.zip"])
def test_text_under_another_formats_name_is_refused(read, name):
    with pytest.raises(ValueError, match=name):
        read(CLEAN, name)


def test_libsvm_keeps_its_labels(read):
    text = "\ufeff# two\r\n+1\t3:2 1:.5  # remark\r\n\r\n-1 qid:4 2:1e3\r\n01\r\n"
    assert read(text, "data") == ([[0.5, 0, 2], [0, 1000, 0], [0, 0, 0]], ["+1", "-1", "01"])


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("0 1:2 3", "'3' is not index:value"),
        ("0 -1:2", "is not index:value"),
        ("0 1:", "no finite value"),
        ("0 1:2 2:x", "'2:x' has no finite value"),
        ("0 1:nan", "no finite value"),
        ("0 2:1 1:1 2:3", "'2:3' repeats an index"),
        ("0 99999999999999999999:1", "an index over"),
        ("1:2 2:3", "the label is missing"),
    ],
)
def test_a_broken_libsvm_line_is_named(read, line, fault):
    with pytest.raises(ValueError, match=f"line 3.*{fault}"):
        read(f"1 1:1\n\n{line}\n", "data.libsvm")


NUMBERS = st.floats(-1e12, 1e12) | st.integers(-5000, 5000).map(float)
TEXTS = st.text('ab01.,;"\t |=é#', min_size=1, max_size=5).filter(lambda text: text == text.strip())


@reusing_files
@given(
    rows=st.lists(st.tuples(NUMBERS, NUMBERS, TEXTS), max_size=12),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n \n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    start=st.sampled_from(["", "\ufeff", "A title\n", "\n"]),
)
def test_what_the_csv_module_writes_comes_back(read, rows, separator, mark, ending, quoting, start):
    rows = [(0.5, 0.25, "yes"), (1.5, 2.5, "no"), *rows]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(["first", "second", "label"])
    writer.writerows([*(repr(x).replace(".", mark) for x in row[:2]), row[2]] for row in rows)
    points, labels = read(start + file.getvalue().replace("\n", ending))
    assert [(*point, label) for point, label in zip(points, labels, strict=True)] == rows


@reusing_files
@given(seed=st.integers(0, 10**6), zero_based=st.booleans())
def test_what_scikit_learn_writes_as_libsvm_comes_back(read, seed, zero_based):
    random = np.random.default_rng(seed)
    points = random.normal(size=(6, 5)).round(8) * (random.random((6, 5)) < 0.4)
    points[0, [0, -1]] = 1
    file = io.BytesIO()
    dump_svmlight_file(points, [0, 1, 2] * 2, file, zero_based=zero_based, comment="made up")
    found, labels = read(file.getvalue(), "data.txt")
    assert np.allclose(found, points, rtol=1e-14, atol=0)
    assert labels == list("012012")


@settings(reusing_files, max_examples=200)
@given(text=st.text('01.,;:\t\r\n "#a-%é', max_size=40), name=st.sampled_from(["a.txt", "a.svm"]))
def test_any_text_is_read_or_refused_by_name(read, text, name):
    with suppress(ValueError):
        points, labels = read(text, name)
        assert np.isfinite(points).all()
        assert len(points) == len(labels)
        return
    with pytest.raises(ValueError, match=name):
        read(text, name)
