import graphlib
import re
import runpy
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(*arguments, cwd=None):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=cwd).stdout


def test_a_linear_run_loads_no_heavy_library():
    program = (
        "import sys, mgen\n"
        "mgen.solve(mgen.LinearMaster([0]), lambda duals: mgen.Priced([]))\n"
        "print(*{'numba', 'sklearn', 'pandas', 'pyomo', 'cvxpy'} & set(sys.modules))"
    )
    assert python("-c", program).strip() == ""


def test_the_demo_proves_its_gap(tmp_path):
    output = python("-m", "mgen", "demo", cwd=tmp_path)
    assert float(re.search(r"certified gap: (\S+)", output)[1]) <= 1e-4
    before, after = map(float, re.findall(r"([\d.]+)%", output))
    assert after < before


def test_the_framework_imports_no_plugin_and_plugins_only_public_names():
    for path in (ROOT / "mgen").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) .*\bproblems\b", path.read_text(), re.M), path
    for path in (ROOT / "problems").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) mgen\.", path.read_text(), re.M), path


def test_only_the_lp_package_imports_highspy():
    paths = [*(ROOT / "mgen").rglob("*.py"), *(ROOT / "problems").rglob("*.py")]
    pattern = re.compile(r"^\s*(from|import) .*\bhighspy\b", re.M)
    assert {path.parent for path in paths if pattern.search(path.read_text())} == {ROOT / "mgen/lp"}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_the_manuals_code_runs_and_its_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    namespace = {"__name__": "manual"}
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(compile(block, str(page), "exec"), namespace)
    for target in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"```.*?```", "", text, flags=re.S)):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize(
    "example", sorted((ROOT / "docs" / "examples").glob("*.py")), ids=lambda example: example.name
)
def test_the_examples_pass_their_own_checks(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "assert " in example.read_text()
    runpy.run_path(str(example), run_name="__main__")


def test_the_reference_lists_every_public_name():
    import mgen.problems

    text = (ROOT / "docs" / "reference.md").read_text()
    names = [*mgen.__all__, *mgen.problems.__all__]
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []


def test_no_package_imports_another_in_a_circle():
    imports = defaultdict(set)
    for path in (ROOT / "mgen").rglob("*.py"):
        package = path.relative_to(ROOT / "mgen").parts[0].removesuffix(".py")
        imports[package] |= set(re.findall(r"from mgen\.(\w+)", path.read_text())) - {package}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("contracts") < order.index("loop") < order.index("integer")
