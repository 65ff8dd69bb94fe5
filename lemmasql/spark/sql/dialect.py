"""How Spark spells a term."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence

from lemmasql.spark.sql import aggregates, sweeps, values
from lemmasql.spark.sql.functions import SPARK
from lemmasql.sql.dialect import Dialect, Sweeps
from lemmasql.syntax.tree import Aggregate, Call, Const, Term
from lemmasql.syntax.types import Type

ARGUMENT = re.compile(r"\{\{|\{(?:bare\[)?(\d+)\]?\}")
LONGEST_REPEATED = 120  # A longer argument is named, or else each level of a nested term would multiply its SQL.


class Spark(Dialect):
    templates = SPARK

    @property
    def sweeps(self) -> Sweeps:
        return sweeps

    def type_name(self, type: Type) -> str:
        return values.type_name(type)

    def constant(self, constant: Const) -> str:
        return values.literal(constant.value, constant.type)

    plain_constant = constant

    def filled(self, template: str, args: Sequence[str]) -> str:
        uses = Counter(ARGUMENT.findall(template))
        long = {f"arg{n}": arg for n, arg in enumerate(args) if uses[str(n)] > 1 and len(arg) > LONGEST_REPEATED}
        sql = super().filled(template, [f"_given.arg{n}" if f"arg{n}" in long else arg for n, arg in enumerate(args)])
        return values.let("_given", values.struct(long), sql) if long else sql

    def attempt(self, sql: str) -> str:
        return sql

    def in_range(self, value: str, values: Call, sql: Callable[[Term], str]) -> str:
        first, last = map(sql, values.args)
        return f"CASE WHEN {first} <= {last} THEN {value} BETWEEN {first} AND {last} ELSE false END"

    def fold(self, aggregate: Aggregate, values: Sequence[str]) -> str:
        return aggregates.fold(aggregate, values)

    def sort_key(self, value: str, type: Type) -> str:
        return values.sort_key(value, type)


DIALECT = Spark()
