"""Stops a recursion that goes on inventing values. `plan.termination` says which recursions need that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.strata import Stratum
from lemmasql.errors import Diagnostic, EvaluationError
from lemmasql.sql import text
from lemmasql.sql.recursion import RecursiveCte
from lemmasql.sql.structures import size_of
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Aggregate, Bind, Call, Const, Rule, Selection, Test
from lemmasql.syntax.types import Type, is_structured
from lemmasql.syntax.walk import contributed, positive_atoms, variables, walk

ROWS_PER_ROUND = 100
BOXED_ROWS_PER_ROUND = 5  # A row with a recursive value takes far more room than one of numbers.
ROUNDS_PER_BYTE = 10
ROUNDS_PER_PAIRED_ROW = 20  # The work grows with the square of the rows.
ROUNDS_PER_SWEEP = 200  # A round over timelines sorts, so far fewer fit in the same wait.
PARTS_PER_ROUND = 100
PARTS_PER_INPUT_ROW = 200
PARTS_AT_A_TIME = 32  # A sequence counts by ones, so each of its numbers stands for this many.
PARTS = "parts of lists and other structured values"
PASSED = "recursion limit passed: "


def _pairs_all_rows(rule: Rule) -> bool:
    """Whether it meets every row of its own relation with every other, as `n(X + Y) :- n(X), n(Y)` does."""
    atoms = positive_atoms(rule.body)
    terms = [arg for atom in atoms for arg in atom.args]
    tests = [test.term.function for test in rule.body if isinstance(test, Test) and isinstance(test.term, Call)]
    is_joined = len(set(terms)) < len(terms) or "=" in tests or any(isinstance(term, Const) for term in terms)
    return [atom.relation for atom in atoms].count(rule.head.relation) > 1 and not is_joined


def computed_texts(stratum: Stratum, columns: Callable[[str], list[str]]) -> list[tuple[str, str]]:
    """A relation and a column of it, for each column that recursion computes text into."""
    return [
        (rule.head.relation, columns(rule.head.relation)[position])
        for rule in stratum.rules
        if stratum.recursive_positions(rule)
        for position, term in enumerate(map(contributed, rule.head.args))
        if term.type.kind == "text" and any(isinstance(bind, Bind) and bind.var == term for bind in rule.body)
    ]


def growing_sizes(
    stratum: Stratum, columns: Callable[[str], list[str]], size_of: Callable[[str, Type], str] = size_of
) -> list[tuple[str, str]]:
    """A relation and the size of a value in it, for each column in which a recursion builds on its own structures."""
    sizes = []
    for rule in stratum.rules:
        read = variables(tuple(rule.body[position] for position in stratum.recursive_positions(rule)))
        for position, term in enumerate(map(contributed, rule.head.args)):
            if is_structured(term.type) and term not in read and any(is_structured(var.type) for var in read):
                sizes.append((rule.head.relation, size_of(columns(rule.head.relation)[position], term.type)))
    return list(dict.fromkeys(sizes))


class Limit(NamedTuple):
    """The allowance grows with the input, since honest recursion is often as deep as its data."""

    rule: Rule
    setting: int
    input_rows: int
    has_slow_rounds: bool = False

    def for_selections(self, selections: Sequence[Selection]) -> Limit:
        """Such a recursion runs as a loop, and may rely on its own limit of size to end."""
        allowed = sum(selection.limit or 0 for selection in selections)
        return self._replace(input_rows=self.input_rows + allowed, has_slow_rounds=True)

    @property
    def rounds(self) -> int:
        is_over_time = any(isinstance(term, Aggregate) and term.function == "#from" for term in self.rule.head.args)
        return self.setting // (ROUNDS_PER_SWEEP if is_over_time or self.has_slow_rounds else 1) + self.input_rows

    @property
    def rows(self) -> int:
        if _pairs_all_rows(self.rule):
            return self.setting // ROUNDS_PER_PAIRED_ROW + self.input_rows
        if any(isinstance(node, Call) and node.function == "souffle.pack" for node in walk(self.rule)):
            return self.setting * BOXED_ROWS_PER_ROUND + 100 * self.input_rows
        return self.setting * ROWS_PER_ROUND + 10 * self.input_rows

    @property
    def text_bytes(self) -> int:
        return max(self.setting // ROUNDS_PER_BYTE, 1000)

    @property
    def parts(self) -> int:
        return self.setting * PARTS_PER_ROUND + PARTS_PER_INPUT_ROW * self.input_rows

    def passed(self, what: str) -> EvaluationError:
        amounts = {"rounds": self.rounds, "new rows": self.rows, "bytes in one text": self.text_bytes}
        amounts[PARTS] = self.parts
        message = f"`{written(self.rule.head.relation)}` does not settle: {self.rule.origin} keeps making new values"
        remedy = (
            "bound the value with a test, as in `X < 1000`; under `min`, look for a cycle of negative weight; "
            f"if the recursion does end, raise --recursion-limit from {self.setting:,}"
        )
        if what == PARTS:
            remedy = (
                "keep a path from going round, as in `not To in Path`, or bound its `length`; "
                + remedy.rpartition("; ")[2]
            )
        note = f"stopped past {amounts[what]:,} {what}"
        return EvaluationError(Diagnostic("endless-recursion", message, self.rule.origin.span, remedy, (note,)))

    def long_texts(self, stratum: Stratum, columns: Callable[[str], list[str]]) -> list[tuple[str, str]]:
        """A relation and a condition on it, for each column that recursion computes text into."""
        return [(name, f"strlen({column}) > {self.text_bytes}") for name, column in computed_texts(stratum, columns)]

    @contextmanager
    def watching(self, connection: Connection, cte: RecursiveCte) -> Iterator[list[str]]:
        """Gives branches for the CTE that count its rounds and rows, and stop it with an error past the limit."""

        def stop(condition: str, what: str) -> str:
            return f"WHERE CASE WHEN {condition} THEN error({text.string(PASSED + what)}) END"

        connection.execute("CREATE OR REPLACE TEMP SEQUENCE rounds; CREATE OR REPLACE TEMP SEQUENCE new_rows")
        conditions = {
            f"(SELECT count(*) AS found FROM {cte.name})": [
                stop(f"nextval('temp.rounds') + least(found, 0) > {self.rounds}", "rounds")
            ],
            cte.name: [
                stop(f"nextval('temp.new_rows') > {self.rows}", "new rows"),
                *(stop(long, "bytes in one text") for _, long in self.long_texts(cte.stratum, cte.places.__getitem__)),
            ],
        }
        if sizes := growing_sizes(cte.stratum, cte.places.__getitem__):
            connection.execute("CREATE OR REPLACE TEMP SEQUENCE parts")
            total = " + ".join(dict.fromkeys(f"coalesce(sum({size}), 0)" for _, size in sizes))
            counted = f"(SELECT unnest(range((({total}) // {PARTS_AT_A_TIME})::BIGINT)) AS part FROM {cte.name})"
            passes = f"nextval('temp.parts') + least(part, 0) > {self.parts // PARTS_AT_A_TIME}"
            conditions[counted] = [stop(passes, PARTS)]
        try:
            yield [f"FROM {source} {condition}" for source, stops in conditions.items() for condition in stops]
        except duckdb.InvalidInputException as error:
            if PASSED in str(error):
                raise self.passed(str(error).partition(PASSED)[2].partition("\n")[0]) from None
            raise
