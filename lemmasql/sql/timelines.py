"""The queries for relations that are held as timelines: all at once, or what a round of a recursion adds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from lemmasql.analysis.logic import Relation
from lemmasql.plan.nodes import Table, Version
from lemmasql.sql import sweeps, text
from lemmasql.sql.aggregates import pooled
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.sql.dialect import DEFAULT, Dialect
from lemmasql.sql.macros import Macros
from lemmasql.sql.select import Select, aliased, union
from lemmasql.sql.sweeps import ENDS, Fold
from lemmasql.sql.windows import window
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.tree import Aggregate, Atom, Rank, Rule
from lemmasql.syntax.walk import contributed

Bodies = Sequence[tuple[Rule, Select]]


def slots(relation: Relation) -> list[str]:
    """The columns' names inside a sweep. A name that needs quotes, or that a sweep has a use for, gives way."""
    names = enumerate(split_interval(column_names(relation.columns)).values)
    return [*(f"value{n}" if name[0] == '"' or sweeps.OWN_NAME.fullmatch(name) else name for n, name in names), *ENDS]


def _named(query: str, relation: Relation, names: Sequence[str], given: Sequence[str] = ()) -> str:
    """The query's columns, which have the `names` and come in the order `given`, as those of the relation."""
    columns = column_names(relation.columns)
    return query if columns == names == (given or names) else sweeps.layer(list(map(aliased, names, columns)), query)


def timeline_query(relation: Relation, bodies: Bodies, macros: Macros | None = None, dialect: Dialect = DEFAULT) -> str:
    """Pools the solutions of the bodies, and gives each row with its maximal intervals."""
    names = slots(relation)
    if relation.is_ranked:
        return _named(_ranked(relation, *bodies[0], macros), relation, names)
    heads = (enumerate(split_interval(rule.head.args).values) for rule in relation.rules)
    aggregates = {position: term for head in heads for position, term in head if isinstance(term, Aggregate)}
    if [pooled(term).function for term in aggregates.values()] == ["sum"]:
        names[min(aggregates)] = sweeps.VALUE
    keys = [names[position] for position in relation.keys]
    folds = {
        names[position]: Fold(pooled(term), [names[position], f"by{position}"][: max(len(term.args), 1)])
        for position, term in aggregates.items()
    }
    rows = union([select.sql(_contributions(rule, select, names)) for rule, select in bodies])
    if "#superseding" in relation.folds.values():
        query = dialect.sweeps.superseding(rows, keys, list(folds), macros)
    elif folds:
        query = dialect.sweeps.folded(rows, keys, folds, relation.always_has_a_row, macros)
    else:
        query = dialect.sweeps.merged(rows, keys, macros)
    return _named(query, relation, names, [*keys, *folds, *ENDS])


def _contributions(rule: Rule, select: Select, names: Sequence[str]) -> list[str]:
    head = split_interval(rule.head.args)
    return [
        *select.contributions(head.values, split_interval(names).values),
        *select.items(map(contributed, head.ends), ENDS),
    ]


def _ranked(relation: Relation, rule: Rule, select: Select, macros: Macros | None) -> str:
    """Ranks are taken anew at each end of the rows that compete."""
    names = slots(relation)
    ranks = {names[n]: term for n, term in enumerate(rule.head.args) if isinstance(term, Rank)}
    head = {name: contributed(term) for name, term in zip(names, rule.head.args, strict=True) if name not in ranks}
    terms = dict.fromkeys(term for rank in ranks.values() for term in (*rank.keys, *rank.groups, *rank.values))
    columns = {term: f"by{n}" for n, term in enumerate(terms)}
    rows = select.sql(select.items([*head.values(), *columns], [*head, *columns.values()]))
    shared = [name for term, name in columns.items() if all(term in rank.groups for rank in ranks.values())]
    items = [
        f"{window(ranks[name], columns.__getitem__, ['valid_from'], select.dialect)} AS {name}"
        if name in ranks
        else name
        for name in names
    ]
    own = select.dialect.sweeps
    return own.merged(sweeps.layer(items, own.split(rows, shared)), split_interval(names).values, macros)


def uncovered_query(
    relation: Relation, candidates: str, known: str, macros: Macros | None = None, dialect: Dialect = DEFAULT
) -> str:
    """The time of the candidates that `known` does not cover: with the same row, or under `min` or `max` one as good.

    Both are queries that have the relation's columns first and, if there are `macros`, no others.
    """
    names = slots(relation)
    values, listed = split_interval(names).values, ", ".join(names)
    if macros and not relation.best and split_interval(column_names(relation.columns)).ends == ENDS:
        return sweeps.new_time(candidates, known, macros)
    rows = f"{text.select(names)}\nFROM {text.enclosed(candidates)} AS {text.wrapped(f'candidates({listed})')}"
    covers = [f"old.{name} IS NOT DISTINCT FROM new.{name}" for name in values]
    if best := relation.best:
        (position, function), value = best, names[best[0]]
        fold = Fold(Aggregate(function, (), type=relation.columns[position].type), [value])
        rows = dialect.sweeps.folded(rows, [names[n] for n in relation.keys], {value: fold}, False, None)
        covers[position] = f"(old.{value} {'<=' if function == 'min' else '>='} new.{value} OR new.{value} IS NULL)"
    old = f"{text.enclosed(known)}\n{text.indented(text.wrapped(f'AS old({listed})'))}"
    return _named(dialect.sweeps.uncovered(rows, values, old, covers, disjoint=not best), relation, names)


def regrouped_query(relation: Relation, catalog: Catalog, tables: Callable[[Table], str]) -> str:
    """For a relation that `regroups`: each group that has a new term, aggregated anew over all its terms."""

    def reads(rule: Rule) -> Mapping[int, str]:
        if not rule.body or not isinstance(terms := rule.body[0], Atom):
            return {}
        names = catalog.columns(terms.relation)
        same = [f"terms.{names[n]} IS NOT DISTINCT FROM news.{names[n]}" for n in relation.keys] or ["true"]
        everything, delta = (tables(Table(terms.relation, version)) for version in (Version.NEW, Version.DELTA))
        return {0: text.nested(f"FROM {everything} AS terms\nSEMI JOIN {delta} AS news\n{text.where(same, 'ON')}")}

    bodies = [(rule, Select(rule.body, catalog, reads(rule))) for rule in relation.rules]
    return timeline_query(relation, bodies, catalog.macros)
