import pandas as pd
import pyarrow
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import lemmasql

RULES = "%%lemmasql\ninput edge(a: int, b: int).\npath(A, B) :- edge(A, B).\npath(A, C) :- path(A, B), edge(B, C).\n"


@pytest.fixture
def shell(tmp_path):
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))
    shell.run_cell("%load_ext lemmasql").raise_error()
    yield shell
    shell.cleanup()
    InteractiveShell.clear_instance()


def value(shell, cell):
    outcome = shell.run_cell(cell)
    outcome.raise_error()
    return outcome.result


def test_a_cell_reads_a_frame_afresh_each_time(shell):
    shell.user_ns["edge"] = pd.DataFrame({"b": [2, 3], "a": [1, 2]})
    outputs = value(shell, RULES)
    assert outputs["path"].rows() == [(1, 2), (1, 3), (2, 3)]
    assert "<h4>path</h4><table" in shell.display_formatter.format(outputs)[0]["text/html"]
    shell.user_ns["edge"] = [(1, 2), (5, 6)]
    assert value(shell, RULES)["path"].rows() == [(1, 2), (5, 6)]


def test_named_cells_build_on_each_other_and_goals_are_not_expanded(shell):
    shell.user_ns |= {"edge": [(1, 2), (2, 3)], "first": 2}
    value(shell, RULES)
    outputs = value(shell, "%%lemmasql more\nparam first: int = 1.\nfar(B) :- path($first, B).")
    assert {name: it.rows() for name, it in outputs.items()} == {"far": [(2,), (3,)]}
    assert value(shell, "%lemmasql N = count { path($first, _) }").rows() == [(2,)]
    value(shell, "db = %lemmasql\ndb.add('edge(3, 4).')")
    assert value(shell, "%lemmasql far(4)").rows() == [()]


def test_an_input_may_take_its_columns_from_the_frame(shell):
    shell.user_ns["sale"] = pd.DataFrame({"Shop": ["a", "a"], "Unit Price": [1.5, 2.0]})
    assert value(shell, "%%lemmasql\ninput sale.\nall(sum(P)) :- sale(unit_price: P).")["all"].rows() == [(3.5,)]


def test_a_stream_with_a_list_column_serves_every_run(shell):
    shell.user_ns["post"] = pyarrow.table({"id": [1], "tags": [[2, 3]]}).to_reader()
    for _ in range(2):
        assert value(shell, "%%lemmasql\ninput post.\noutput post.")["post"].rows() == [(1, "[2, 3]")]


def test_an_error_has_no_traceback_and_changes_nothing(shell, capsys):
    shell.user_ns["edge"] = [(1, 2)]
    value(shell, RULES)
    assert not shell.run_cell(RULES + "far(B) :- paht(1, B).").success
    printed = "".join(capsys.readouterr())
    assert "did you mean `path`?" in printed
    assert "Traceback" not in printed
    assert value(shell, "%lemmasql path(A, B)").rows() == [(1, 2)]


def test_an_input_with_no_variable_is_pointed_out(shell, capsys):
    value(shell, RULES)
    assert "no Python variable `edge`" in capsys.readouterr().err


def test_a_proof_displays_as_html(shell):
    value(shell, '%%lemmasql\np("<script>"). q(X) :- p(X).')
    proof = value(shell, "db = %lemmasql\ndb.why('q(\"<script>\")')")
    html = shell.display_formatter.format(proof)[0]["text/html"]
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_html_keeps_values_as_text():
    with lemmasql.connect() as db:
        query = """SELECT '<script>' AS "<b>", ['<i>'], {'k': '<u>'}, NULL, 1.50 AS n FROM range(60)"""
        html = db.sql(query)._repr_html_()
    assert not any(tag in html for tag in ("<script>", "<b>", "<u>", '"<i>'))
    assert html.count("&lt;script&gt;") == html.count("<i>null</i>") == html.count(">1.50<") == 50
    assert "the first 50 of 60 rows" in html
