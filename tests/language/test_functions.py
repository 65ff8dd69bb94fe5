"""Every function's SQL keeps the promises of its signature, on awkward values."""

import math
import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from lemmasql.analysis.functions import FAMILIES, FUNCTION_NAMES, OVERLOADS, signature_of
from lemmasql.analysis.list_functions import ELEMENT, FORMS
from lemmasql.analysis.patterns import PATTERNS
from lemmasql.analysis.souffle_functions import SOUFFLE_FUNCTIONS
from lemmasql.analysis.terms import call
from lemmasql.sql import text
from lemmasql.sql.expressions import Expressions
from lemmasql.sql.functions.duckdb import DUCKDB
from lemmasql.sql.functions.templates import template_of
from lemmasql.syntax import types
from lemmasql.syntax.tree import Call, Const, Var
from lemmasql.syntax.types import BOOL, DATE, FLOAT, INT, TEXT

MONEY, WIDE, TEXTS = types.decimal(18, 2), types.decimal(38, 3), types.list_of(TEXT)
VALUES = {
    "int": [0, 2, -1, -(2**63), 2**63 - 1],
    "float": [0.0, -0.3, 2.5, -5e-324, 1.7e308, math.inf, math.nan],
    "decimal": [Decimal("0.00"), Decimal("-0.25"), Decimal("9999999999999999.99")],
    "text": ["", "a", "é(\\", "12", "2020-01-01"],
    "bool": [True, False],
    "date": [date.min, date(2024, 2, 29), date.max],
    "timestamp": [datetime.min, datetime(2024, 2, 29, 1, 2, 3, 4), datetime.max],
    "bound": ["-infinity", datetime(2024, 2, 29, 1, 2, 3), datetime(2025, 1, 1), "infinity"],
    "period": ["0 days", "-14 days"],
    "months": ["0 months", "-14 months"],
    "interval": ["0 days", "-14 days 3 seconds"],
    "list": ["[]", "[a, b]"],
}
PATTERN_EXAMPLES = {"regular expression": "(a)", "format": "%Y", "set of options": "i", "part of a date": "month"}
PATTERN_EXAMPLES["separator"] = ", "
CALLS = [(name, own.parameters) for name in OVERLOADS if name not in SOUFFLE_FUNCTIONS for own in OVERLOADS[name]]
CALLS += [
    (name, (MONEY, other)) for name in ("+", "-", "*", "/", "mod", "<", "least") for other in (MONEY, WIDE, INT, 3)
]
CALLS += [(name, (MONEY,)) for name in ("negate", "abs", "round", "floor", "ceil", "trunc", "int", "text")]
CALLS += [(name, (MONEY, places)) for name in ("round", "trunc") for places in (-1, 1, 5)]
CALLS += [("decimal", (type, 1)) for type in (MONEY, INT, FLOAT, TEXT)] + [("int", (FLOAT,))]
CALLS += [(name, (type, 3)) for name in ("/", "mod") for type in (INT, FLOAT)] + [("div", (INT, 3))]
CALLS += [("length", (TEXTS,)), ("array_to_string", (TEXTS, TEXT)), ("in", (TEXT, TEXTS)), ("concat", (INT, DATE))]
CALLS += [("if", (BOOL, INT, MONEY)), ("coalesce", (INT, FLOAT)), ("nullif", (INT, INT)), ("greatest", (TEXT, TEXT))]
PARAMETERS = {"list": TEXTS, "element": TEXT, "int": INT, "text": TEXT}
CALLS += [(name, tuple(map(PARAMETERS.get, form[:-1]))) for name, form in FORMS.items() if name != ELEMENT]


@pytest.fixture(scope="module")
def connection():
    return duckdb.connect(config={"threads": 1})


def arguments(name, parameters):
    args = [Const(p, INT) if isinstance(p, int) else Var(f"x{n}", p.or_null()) for n, p in enumerate(parameters)]
    for pattern in PATTERNS.get(name, ()):
        if pattern.position < len(args):
            args[pattern.position] = Const(PATTERN_EXAMPLES.get(pattern.noun, 1), parameters[pattern.position])
    return args


def table_of(var, small):
    values = [value for value in VALUES[var.type.kind] if not small or value not in (2**63 - 1, -(2**63))]
    cells = (f"({text.literal(value)}::{text.type_name(var.type)})" for value in [*values, None])
    return f"(VALUES {', '.join(cells)}) AS {var.name}(value)"


@pytest.mark.parametrize(("name", "parameters"), CALLS, ids=lambda part: part if isinstance(part, str) else len(part))
def test_signature(connection, name, parameters):
    term = call(name, *(args := arguments(name, parameters)))
    signature, select = signature_of(term), Expressions({})
    select.values = {arg: f"{arg.name}.value" for arg in args if isinstance(arg, Var)}
    tables = [table_of(var, small=name == "..") for var in select.values] or ["(SELECT 1)"]
    has_null = " OR ".join(f"{value} IS NULL" for value in select.values.values()) or "false"
    if name == "..":
        tables[1] = tables[1].replace("9999", "0001")
    sql = select.term(term)
    if signature.generates:
        sql = f"nullif(ARRAY(FROM {sql}), [])"
    rows = connection.execute(f"SELECT ({sql})::VARCHAR, typeof({sql}), {has_null} FROM {', '.join(tables)}").fetchall()
    assert {type for _, type, _ in rows} == {text.type_name(term.type).replace(" ", "")}
    assert any(value is not None for value, _, _ in rows) or name.startswith(
        ("bool", "strptime", "make_date", "version_")
    )
    for value, _, from_null in rows if signature.strict else ():
        if signature.generates and not from_null:
            continue
        unknown = (None, "false") if name == "#inside" else (None,)  # a conjunction, and only ever a condition
        assert value in unknown if from_null else value is not None or signature.fault
        assert value != "-0.0"


def test_each_signature_has_a_template_and_each_template_a_function():
    for name, signatures in OVERLOADS.items():
        for signature in signatures:
            args = tuple(Var("x", type) for type in signature.parameters)
            assert template_of(Call(name, args), signature, DUCKDB).format(*"abcd", all="a")
    assert {name for name, _ in DUCKDB} == {*OVERLOADS, *FAMILIES, "cast"}


def test_analysis_imports_neither_sql_nor_duckdb():
    for path in (Path(__file__).parents[2] / "lemmasql" / "analysis").rglob("*.py"):
        imported = re.findall(r"^ *(?:from|import) (duckdb|lemmasql\.\w+)", path.read_text(encoding="utf-8"), re.M)
        assert set(imported) <= {"lemmasql.analysis", "lemmasql.syntax", "lemmasql.errors"}, path


def test_keywords_are_duckdbs(connection):
    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
    assert {word for (word,) in connection.execute(query).fetchall()} - text.KEYWORDS == set()


def test_every_function_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "functions.md").read_text(encoding="utf-8")
    public = {name for name in FUNCTION_NAMES - SOUFFLE_FUNCTIONS.keys() if name.isidentifier()}
    assert public - set(re.findall(r"`(\w+)[`(]", page)) == {"and", "or", "not", "in", "is_null", "negate"}
