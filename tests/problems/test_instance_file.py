import gzip

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mgen.problems import read_gset, read_sdpa
from mgen.problems.shared.instance_file import InstanceFile

reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
GAPS = st.sampled_from([" ", "\t", "  ", ", ", ";"])
ENDS = st.sampled_from(["\n", "\r\n", "\r", " # é\n", "\n\n \t\n", "\n% 1 2 3\n"])
STARTS = st.sampled_from(["", "\ufeff", "A graph with 4 nodes\n", "\n# 3 3\n"])
EDGES = st.lists(st.tuples(st.integers(1, 2), st.integers(3, 4), st.floats(-9, 9)), min_size=1)
SDPA = "2\n1\n2\n1 2\n0 1 1 2 1\n1 1 1 1 1\n2 1 2 2 1\n"


@reusing_files
@given(edges=EDGES, gap=GAPS, end=ENDS, start=STARTS)
def test_a_graph_in_any_layout_is_read_and_a_cut_one_refused(tmp_path, edges, gap, end, start):
    lines = [gap.join(map(str, words)) for words in [(4, len(edges)), *edges]]
    expected, path = np.zeros((4, 4)), tmp_path / "graph"
    for first, second, weight in edges:
        expected[first - 1, second - 1] += weight
    path.write_bytes((start + end.join(lines) + end).encode())
    assert read_gset(path).toarray() == pytest.approx(expected + expected.T)
    path.write_bytes((start + end.join(lines[:-1]) + end).encode())
    with pytest.raises(ValueError, match=rf"line \d+: the file ends before edge {len(edges)}"):
        read_gset(path)


@settings(reusing_files, max_examples=150)
@given(place=st.integers(0, len(SDPA)), text=st.text("019-.e \nx{", max_size=12))
def test_a_changed_sdpa_file_is_read_or_refused_by_line(tmp_path, place, text):
    (tmp_path / "sdp").write_text(SDPA[:place] + text + SDPA[place + 1 :])
    try:
        read_sdpa(tmp_path / "sdp")
    except ValueError as error:
        assert "sdp, line " in str(error)  # noqa: PT017


def test_words_run_across_lines_and_keep_their_line(tmp_path):
    (tmp_path / "file").write_text("1 2\n\n3 4 5\n6")
    file = InstanceFile(tmp_path / "file")
    assert [(word, file.number) for word in file.words(3, "x")] == [("1", 1), ("2", 1), ("3", 3)]
    assert file.next("the rest") == ["4", "5"]
    with pytest.raises(ValueError, match="line 4: the file ends before size 2 of 1000000000"):
        list(file.words(10**9, "size"))


def test_only_a_comment_may_be_in_another_encoding(tmp_path):
    path = tmp_path / "graph"
    path.write_bytes("# größer\n2 1\n1 2 1\n".encode("cp1252"))
    assert read_gset(path).nnz == 2
    for content in ("2 1\n1 2 1\n".encode("utf-16"), gzip.compress(b"2 1\n1 2 1\n", mtime=0)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="line 1: this is not UTF-8"):
            read_gset(path)
