import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from mgen.cli.solve import solve_app
from mgen.problems import read_gset, read_sdpa, solve_sdp

# max 2 X_12 + x / 2 with Tr X + x = 3 and x = 1, whose optimum is 2.5.
SDPA = """"two blocks
2 = mDIM
2
{2, -1}
3 1
0 1 1 2 1
0 2 1 1 0.5
1 1 1 1 1
1 1 2 2 1
1 2 1 1 1
2 2 1 1 1
"""
PENTAGON = "5 5\n1 2 1\n2 3 1\n3 4 1\n4 5 1\n5 1 1\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "input").write_bytes(text.encode())
        return str(tmp_path / "input")

    return save


@pytest.mark.parametrize(
    "retype",
    [
        str,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\t") + "\n \n",
        lambda text: "\ufeff* a remark\n" + text.replace("\n", " # more\n"),
        lambda text: "*Integer data\n  * 7\n" + text.replace("\n", " *INTEGER is a remark here\n"),
    ],
)
def test_files_as_people_save_them(saved, retype):
    assert solve_sdp(read_sdpa(saved(retype(SDPA)))).objective == pytest.approx(2.5, rel=1e-4)
    assert read_gset(saved(retype(PENTAGON))).toarray()[0].tolist() == [0, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("read", "text", "fault"),
    [
        (read_sdpa, "", "line 1: the file ends"),
        (read_sdpa, SDPA[:-4], "line 11: expected"),
        (read_sdpa, SDPA[:-10], "line 10: .* matrix 2"),
        (read_sdpa, SDPA + "0 1 2 1 1", "line 12: .* given before"),
        (read_sdpa, SDPA + "0 1 3 1 1", "line 12: an index"),
        (read_sdpa, SDPA + "0 1 1 1 nan", "line 12: the value"),
        (read_sdpa, "1\n1\n99999999999\n1\n", "line 3: a block size"),
        (read_sdpa, SDPA + "*INTEGER\n*1\n", r"line 12: \*INTEGER declares integer variables"),
        (read_sdpa, SDPA + " *integer \r\n*1\n", "line 12: .* integer variables"),
        (read_sdpa, SDPA + "* remark\n*RANK1\n*1\n", "line 13: .* rank one"),
        (read_sdpa, SDPA + "-1 2 1 1 1", "line 12: .* indicator"),
        (read_sdpa, SDPA.replace("3 1\n", "3 1e20\n"), "line 5: .* infinite"),
        (read_gset, PENTAGON[:-6], "line 5: .* edge 5 of 5"),
        (read_gset, PENTAGON + "1 3 1", "line 7: .* only 5"),
        (read_gset, "99999999999 1\n1 2 1", "line 1: the number of nodes"),
        (read_gset, "2 1\n0 1 1", "line 2: a node"),
    ],
)
def test_a_broken_file_is_refused_by_line(saved, read, text, fault):
    with pytest.raises(ValueError, match=fault):
        read(saved(text))


def run(*arguments):
    return CliRunner().invoke(solve_app(), arguments)


def test_the_commands_print_json(saved):
    answer = run("sdp", saved(SDPA), "--json", "--gap", "1e-6")
    assert answer.exit_code == 0
    assert json.loads(answer.stdout)["objective"] == pytest.approx(2.5, rel=1e-6)
    cut = json.loads(run("maxcut", saved(PENTAGON), "--json").stdout)
    assert (cut["status"], cut["objective"], cut["bound"]) == ("optimal", 4, 4)
    assert sum(cut["solution"]) in (2, 3)
    relaxed = json.loads(run("maxcut", saved(PENTAGON), "--json", "--relax").stdout)
    assert relaxed["bound"] == pytest.approx((25 + 5 * 5**0.5) / 8, rel=1e-4)


def test_exit_codes_tell_a_limit_from_bad_input(saved):
    stopped = run("sdp", saved(SDPA), "--time-limit", "0")
    assert (stopped.exit_code, stopped.stdout.split()[:2]) == (3, ["status", "time_limit"])
    for path in (saved(PENTAGON), "no such file"):
        refused = run("sdp", path, "--json")
        assert (refused.exit_code, refused.stdout) == (2, "")
        assert path in refused.stderr


def test_help_imports_no_solver():
    command = [sys.executable, "-X", "importtime", "-m", "mgen", "solve", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "maxcut" in process.stdout
    assert "numpy" not in process.stderr
