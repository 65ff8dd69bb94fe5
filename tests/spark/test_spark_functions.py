"""Each function gives on Spark what it gives on DuckDB, faults included."""

import sys
from collections import defaultdict

import duckdb
import pytest
from function_cases import REFUSED, cases

from lemmasql.analysis.functions import FUNCTION_NAMES, signature_of
from lemmasql.analysis.terms import call
from lemmasql.spark.session import SETTINGS, Session
from lemmasql.spark.sql.dialect import DIALECT
from lemmasql.sql.dialect import DEFAULT
from lemmasql.sql.expressions import Expressions
from lemmasql.syntax.show import show
from lemmasql.syntax.tree import Const, Var
from lemmasql.syntax.types import INT, TEXT

# Python has no far dates and no months, so these are compared as numbers: DuckDB's SQL, and then Spark's.
AS_NUMBERS = {
    "date": ("{0} - DATE '1970-01-01'", "unix_date({0})"),
    "timestamp": ("epoch_us({0})", "unix_micros({0}::TIMESTAMP)"),
    "bound": (
        "if(isfinite({0}), epoch_us({0}), ({0} > '2000-01-01')::INT)",
        "if(abs(year({0})) < 290000, unix_micros({0}::TIMESTAMP), (year({0}) > 0)::INT)",
    ),
    "months": ("12 * year({0}) + month({0})", "{0}::BIGINT"),
    "period": ("day({0})", "extract(DAY FROM {0})"),
    "interval": (
        "(day({0}) * 86400 + hour({0}) * 3600 + minute({0}) * 60)::HUGEINT * 1000000 + microsecond({0})",
        "({0}::DECIMAL(20, 6) * 1000000)::BIGINT",
    ),
}
LONGEST_ON_SPARK = {"period": 2**63 // 86_400_000_000}


def constant(value, type):
    is_length = type.kind in ("period", "months", "interval") and value
    return call(value[0], Const(value[1], INT)) if is_length else Const(value, type)


def query(terms, values, dialect):
    """One query for all the calls on the same variables, with a row for each combination of their values."""
    expressions = Expressions({var: f"{var.name}.value" for var in values}, dialect)
    tables = []
    for var, own in values.items():
        rows = (f"({n}, {expressions.term(constant(value, var.type))})" for n, value in enumerate(own))
        tables.append(f"(VALUES {', '.join(rows)}) AS {var.name}(n, value)")
    forms = (AS_NUMBERS.get(term.type.kind, ("{0}", "{0}"))[dialect is DIALECT] for term in terms)
    items = [form.format(f"({expressions.term(term)})") for form, term in zip(forms, terms, strict=True)]
    return (
        f"SELECT {', '.join([*(f'{var.name}.n' for var in values), *items])} FROM {', '.join(tables) or '(SELECT 1)'}"
    )


def exact(value):
    """A form in which NaN equals itself, and a negative zero is not zero."""
    value = value.asDict() if hasattr(value, "asDict") else value
    value = list(value.values()) if isinstance(value, dict) else value
    return list(map(exact, value)) if isinstance(value, list) else repr(value) if isinstance(value, float) else value


def differences(session, terms, values):
    width = len(values)
    ours = {tuple(row[:width]): row[width:] for row in session.spark.sql(query(terms, values, DIALECT)).collect()}
    for row in duckdb.connect(config={"threads": 1}).execute(query(terms, values, DEFAULT)).fetchall():
        given = [own[n] for own, n in zip(values.values(), row[:width], strict=True)]
        for term, wanted, found in zip(terms, row[width:], ours[row[:width]], strict=True):
            is_too_long = found is None and abs(wanted or 0) > 10**8 if term.type.kind == "period" else False
            if exact(found) != exact(wanted) and not (is_too_long and signature_of(term).fault):
                types = ", ".join(str(var.type.required) for var in values)
                yield f"{show(term)} on ({types}) = {given!r}: {wanted!r:.80} but {found!r:.80}"


@pytest.fixture
def session(spark):
    with Session(spark) as session:
        session.configure(SETTINGS)
        session.plan_for(0, 1, is_adaptive=True)
        yield session


def grouped_cases():
    groups = defaultdict(list)
    for term, values in cases():
        groups[repr([(var.type, own) for var, own in values.items()])].append((term, values))
    return [([term for term, _ in group], group[0][1]) for group in groups.values()]


def test_each_function_agrees_with_duckdb_on_edge_values(session):
    assert [line for terms, values in grouped_cases() for line in differences(session, terms, values)] == []


def test_every_character_changes_case_and_is_trimmed_as_on_duckdb(session):
    characters = [chr(code) for code in range(1, 0x1F000) if not 0xD800 <= code < 0xE000]
    cased = [own for own in characters if own.swapcase() != own or own.isspace() or sys.intern(own) in "\u200b\ufeff"]
    text = Var("x0", TEXT)
    terms = [call(name, text) for name in ("upper", "lower", "trim")]
    assert list(differences(session, terms, {text: cased})) == []


def test_each_function_is_either_compared_or_refused():
    compared = {term.function for term, _ in cases()}
    public = {name for name in FUNCTION_NAMES if not name.startswith(("#", "$", "souffle."))}
    assert public - compared - {".."} == REFUSED  # A range gives rows, so whole programs compare it.
