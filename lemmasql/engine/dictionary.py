"""The run's dictionary of texts, whose rows are a `value`, its `code` and its `key`.

Joining a table with the dictionary on the text would hash every text of the dictionary again, for each column that is
encoded. So each entry keeps the hash of its text as a key, and a lookup joins on that alone. This is exact, because
every text that is looked up has been added before, and no two entries have the same key: a new one that would share its
key is *displaced* to a negative key of its own. The few texts that were displaced are looked up by their values first.
"""

from __future__ import annotations

from collections.abc import Callable

from lemmasql.analysis.logic import Relation
from lemmasql.plan.nodes import Assign
from lemmasql.rewrite.encode import DICTIONARY
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.relations import base_query, join_select
from lemmasql.sql.select import Select, union
from lemmasql.syntax.tree import Atom
from lemmasql.syntax.walk import positive_atoms

LARGE = 20_000  # From this many entries on, it pays to pick out the ones that matter before joining with them.
ROWS_PER_ENTRY = 4  # Hashing an entry for a join costs about as much as reading the codes of this many rows.


def _key(value: str) -> str:
    return f"(hash({value}) >> 1)::BIGINT"


def adding(step: Assign, catalog: Catalog, is_large: bool = False) -> str:
    """Adds the texts that the step gives, if they are new, with the next codes.

    They are numbered in sorted order. Names that start alike, such as those of one package, tend to occur together, and
    only neighbouring codes can share a word when a column is packed.
    """
    table, selects = catalog.tables[DICTIONARY], []
    for join in step.joins:
        select = join_select(join, catalog)
        selects.append(select.sql(select.items(join.rule.head.args[:1], ["value"])))
    found = f"SELECT value, {_key('value')} AS key FROM (SELECT DISTINCT value FROM {text.nested(union(selects))})"
    rivals = f"(FROM {table} SEMI JOIN found USING (key) UNION ALL FROM {table} WHERE key < 0)" if is_large else table
    code = f"(SELECT count(*) FROM {table}) + row_number() OVER (ORDER BY value) - 1"
    new = f"SELECT value, {code}, key\nFROM found ANTI JOIN {rivals} USING (value)"
    return f"INSERT INTO {table}\nWITH found AS {text.nested(found)}\n{new}"


class Dictionary:
    """`count` runs a statement, and gives the number of rows that it wrote. Only one caller at a time may add texts."""

    def __init__(self, catalog: Catalog, count: Callable[[str], int]) -> None:
        self.catalog, self.count = catalog, count
        self.size = self.displaced = 0

    @property
    def table(self) -> str:
        return self.catalog.tables[DICTIONARY]

    def start(self, constants: Relation) -> int:
        rows = f"SELECT *, {_key('value')} AS key FROM ({base_query(constants, None)})"
        return self._settle(self.count(f"CREATE OR REPLACE TABLE {self.table} AS {rows}"))

    def add(self, step: Assign) -> int:
        return self._settle(self.count(adding(step, self.catalog, self.size >= LARGE)))

    def _settle(self, added: int) -> int:
        """Displaces the new entries that share a key. Until `size` counts them, no lookup sees them."""
        if added:
            is_new = f"code >= {self.size}"
            rivals = (
                f"{self.table} WHERE key IN (SELECT key FROM {self.table} WHERE {is_new})"
                if self.size > added
                else self.table
            )
            shared = f"SELECT key FROM {rivals} GROUP BY key HAVING count(*) > 1"
            if displaced := self.count(f"UPDATE {self.table} SET key = -1 - code WHERE {is_new} AND key IN ({shared})"):
                table = self.catalog.companion(DICTIONARY, f"#displaced{self.displaced + displaced}")
                self.count(f"CREATE OR REPLACE TABLE {table} AS FROM {self.table} WHERE key < 0")
            self.size, self.displaced = self.size + added, self.displaced + displaced
        return self.size

    def encoding(self, step: Assign) -> str:
        """The query for a twin, whose rule reads one relation and looks some of its texts up."""
        ((rule, *_),) = step.joins
        row, *lookups = positive_atoms(rule.body)
        rest = Select((row, *(literal for literal in rule.body if not isinstance(literal, Atom))), self.catalog)
        texts = {lookup.args[1]: rest.term(lookup.args[0]) for lookup in lookups}
        names, found, displaced = self.catalog.columns(step.relation.name), [], []
        items = [
            f"{texts.get(arg) or rest.term(arg)} AS {name}" for arg, name in zip(rule.head.args, names, strict=True)
        ]
        keys, codes = [f"rows.{name}" for name in names], [f"rows.{name}" for name in names]
        for n in (n for n, arg in enumerate(rule.head.args) if arg in texts):
            keys[n], codes[n] = _key(keys[n]), f"entry{n}.code"
            found.append(
                f"JOIN {self.table} AS entry{n} ON entry{n}.key = rows.{names[n]} AND entry{n}.code < {self.size}"
            )
            if self.displaced:
                table = self.catalog.companion(DICTIONARY, f"#displaced{self.displaced}")
                displaced.append(f"LEFT JOIN {table} AS other{n} ON other{n}.value = rows.{names[n]}")
                keys[n] = f"coalesce(other{n}.key, {keys[n]})"
        keyed = "\n".join([_named(keys, names), f"FROM {text.nested(rest.sql(items))} AS rows", *displaced])
        return "\n".join([_named(codes, names), f"FROM {text.nested(keyed)} AS rows", *found])

    def narrowed(self, decoder: Relation, rows: int) -> Catalog:
        """The catalog, with a large dictionary cut down to the codes that the decoder will ask for.

        Cutting it down reads all the `rows` of the twin once more, which pays only if they are few beside the entries.
        """
        twin, *lookups = positive_atoms(decoder.rules[0].body)
        if self.size < max(LARGE, rows // ROWS_PER_ENTRY) or not lookups:
            return self.catalog
        columns = [self.catalog.columns(twin.relation)[twin.args.index(lookup.args[1])] for lookup in lookups]
        codes = union([f"SELECT {column} FROM {self.catalog.tables[twin.relation]}" for column in columns])
        table = self.catalog.companion(decoder.name, "#words")
        self.count(f"CREATE OR REPLACE TABLE {table} AS SELECT value, code FROM {self.table} WHERE code IN ({codes})")
        return self.catalog.reading({DICTIONARY: table})


def _named(values: list[str], names: list[str]) -> str:
    return text.select(f"{value} AS {name}" for value, name in zip(values, names, strict=True))
