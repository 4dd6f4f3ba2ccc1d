import numpy as np
import pytest
from reference import best_of, covering

import mgen

COSTS, MATRIX, DEMAND, _ = covering()


@pytest.fixture
def result():
    return mgen.solve(mgen.LinearMaster(DEMAND, min_column_cost=1), best_of(COSTS, MATRIX))


def test_the_history_as_a_table(result):
    table = result.history.to_frame()
    assert table.index.tolist() == list(range(1, len(result.history) + 1))
    assert np.isnan(table.objective[1])
    assert table.objective.iloc[-1] == result.objective


def test_several_runs_on_one_plot_with_labels_kept_as_text(result):
    figure = mgen.plot({"_$a^$": result, "b": result.history[:5]}, x="seconds")
    figure.canvas.draw()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_$a^$", "b"]
    assert figure.axes[0].lines[0].get_ydata()[-1] == result.objective


def test_a_run_without_a_solution_plots_and_prints():
    result = mgen.solve(mgen.LinearMaster([1]), lambda duals: mgen.Priced(exact=True))
    assert len(result.plot().axes) == 4
    assert "infeasible" in repr(result)


def test_the_notebook_view_escapes_text(result):
    result.message = "<b>"
    assert "&lt;b&gt;" in result._repr_html_()
    assert f"{result.objective:.8g}" in result._repr_html_()
