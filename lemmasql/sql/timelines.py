"""The queries for relations that are held as timelines: all at once, or what a round of a recursion adds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from lemmasql.analysis.logic import Relation
from lemmasql.plan.nodes import Table, Version
from lemmasql.sql import sweeps, text
from lemmasql.sql.aggregates import offers, pooled
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.sql.select import Select, aliased, union
from lemmasql.sql.sweeps import ENDS, Fold
from lemmasql.syntax.tree import Aggregate, Atom, Rank, Rule
from lemmasql.syntax.walk import offered

Bodies = Sequence[tuple[Rule, Select]]


def slots(relation: Relation) -> list[str]:
    """Names for the columns that no name of the user's can get in the way of."""
    return [*(f"value{n}" for n in range(len(relation.columns) - len(ENDS))), *ENDS]


def named(query: str, relation: Relation) -> str:
    return sweeps.layer(list(map(aliased, slots(relation), column_names(relation.columns))), query)


def timeline_query(relation: Relation, bodies: Bodies) -> str:
    """Pools the solutions of the bodies, and gives each row with its maximal intervals."""
    if relation.is_ranked:
        return named(_ranked(relation, *bodies[0]), relation)
    names = slots(relation)
    keys = [names[n] for n in relation.keys]
    rows = union([select.sql(_offers(rule, select)) for rule, select in bodies])
    heads = (enumerate(rule.head.args[:-2]) for rule in relation.rules)
    folds = {
        names[n]: Fold(pooled(term), [names[n], f"by{n}"][: max(len(term.args), 1)])
        for head in heads
        for n, term in head
        if isinstance(term, Aggregate)
    }
    if "#superseding" in relation.folds.values():
        return named(sweeps.superseding(rows, keys, list(folds)), relation)
    query = sweeps.folded(rows, keys, folds, relation.always_has_a_row) if folds else sweeps.merged(rows, keys)
    return named(query, relation)


def _offers(rule: Rule, select: Select) -> list[str]:
    return [*offers(rule.head.args[:-2], select.term), *select.items(map(offered, rule.head.args[-2:]), ENDS)]


def _ranked(relation: Relation, rule: Rule, select: Select) -> str:
    """Ranks are taken anew at each end point of the rows that compete."""
    names = slots(relation)
    ranks = {names[n]: term for n, term in enumerate(rule.head.args) if isinstance(term, Rank)}
    head = {name: offered(term) for name, term in zip(names, rule.head.args, strict=True) if name not in ranks}
    terms = dict.fromkeys(term for rank in ranks.values() for term in (*rank.keys, *rank.groups))
    columns = {term: f"by{n}" for n, term in enumerate(terms)}
    rows = select.sql(select.items([*head.values(), *columns], [*head, *columns.values()]))
    shared = [name for term, name in columns.items() if all(term in rank.groups for rank in ranks.values())]

    def window(rank: Rank) -> str:
        keys = zip(rank.keys, rank.descending, strict=True)
        order = ", ".join(f"{columns[key]}{' DESC' * down} NULLS LAST" for key, down in keys)
        return f"rank() {sweeps.over([*map(columns.__getitem__, rank.groups), 'valid_from'], order)}"

    items = [f"{window(ranks[name])} AS {name}" if name in ranks else name for name in names]
    return sweeps.merged(sweeps.layer(items, sweeps.split(rows, shared)), names[:-2])


def uncovered_query(relation: Relation, candidates: str, known: str) -> str:
    """The time of the candidates that `known` does not cover: with the same row, or under `min` or `max` one as good.

    Both have the relation's columns first.
    """
    names = slots(relation)
    rows = f"SELECT {', '.join(names)} FROM {text.nested(candidates)} AS candidates({', '.join(names)})"
    covers = [f"old.{name} IS NOT DISTINCT FROM new.{name}" for name in names[:-2]]
    if best := relation.best:
        position, value = best[0], names[best[0]]
        fold = Fold(Aggregate(best[1], (), type=relation.columns[position].type), [value])
        rows = sweeps.folded(rows, [names[n] for n in relation.keys], {value: fold})
        covers[position] = f"(old.{value} {'<=' if best[1] == 'min' else '>='} new.{value} OR new.{value} IS NULL)"
    old = f"{known} AS old({', '.join(names)})"
    return named(sweeps.uncovered(rows, names[:-2], old, covers, disjoint=not best), relation)


def regrouped_query(relation: Relation, catalog: Catalog, tables: Callable[[Table], str]) -> str:
    """For a relation that `regroups`, each group that has news in its terms, aggregated anew over all of them."""

    def reads(rule: Rule) -> Mapping[int, str]:
        if not rule.body or not isinstance(terms := rule.body[0], Atom):
            return {}
        names = catalog.columns(terms.relation)
        same = " AND ".join(f"terms.{names[n]} IS NOT DISTINCT FROM news.{names[n]}" for n in relation.keys) or "true"
        everything, delta = (tables(Table(terms.relation, version)) for version in (Version.NEW, Version.DELTA))
        return {0: f"(FROM {everything} AS terms SEMI JOIN {delta} AS news ON {same})"}

    return timeline_query(relation, [(rule, Select(rule.body, catalog, reads(rule))) for rule in relation.rules])
