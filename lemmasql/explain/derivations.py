"""The SQL that joins a relation's rules against goals, to find how each was derived."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Literal as OneOf
from typing import NamedTuple

from lemmasql.analysis.logic import Relation, relation_of
from lemmasql.analysis.lowering import pad_solutions
from lemmasql.explain.cells import GOAL_TYPE, as_cells, as_goal, row_cells, typed_cells
from lemmasql.explain.joins import PRIOR, Stage, one_atom_at_a_time
from lemmasql.explain.rules import ProofRules
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.select import Select, union
from lemmasql.syntax.names import Role, invent, role_of
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Rank, Rule, Term, Test, Var
from lemmasql.syntax.walk import bound_variables, offered, ordered_variables, positive_atoms, variables

LONGEST_WHOLE_BODY = 4  # atoms: a longer body is joined in stages, lest its solutions multiply
NUMBERS = {"int", "decimal", "float", "int32", "uint32", "float32"}
# `founded` is one derivation from lower ranks, `some` are a few of any rank, and `every` leaves none out.
Choice = OneOf["founded", "some", "every"]


@dataclass(frozen=True, eq=False)
class Way:
    """A rule, with its body in the stages in which it is joined.

    For a recursive `min` or `max`, `attains` is the column whose value the solution must offer.
    """

    rule: Rule
    given: dict[Var, int]  # the head's variables that take their value from a column of the goal
    stages: list[Body]
    attains: int | None
    identity: tuple[Term, ...]  # what tells its solutions from those of other arms, if they may coincide
    aggregates: dict[Var, Relation]

    @property
    def reported(self) -> list[Var]:
        return list(dict.fromkeys([*self.given, *bound_variables(self.rule.body)]))

    def has_premise(self, literal: Literal) -> bool:
        return isinstance(literal, Atom) or (isinstance(literal, Bind) and literal.var in self.aggregates)

    @property
    def premises(self) -> list[Literal]:
        return [literal for stage in self.stages for literal in stage if self.has_premise(literal)]


class Method(NamedTuple):
    """A `total` rests on all the solutions of its group, and any other row on one solution for each `attains`."""

    relation: Relation
    is_total: bool
    ways: list[Way]


class Derivations:
    """An aggregate in a body counts as a relation too, whose rows are never stored."""

    def __init__(self, rules: ProofRules, catalog: Catalog) -> None:
        self.rules, self.catalog = rules, catalog
        self.subqueries: dict[str, Relation] = {}
        self.levels: dict[str, float] = dict(rules.levels)
        self._methods: dict[tuple[int, bool], Method] = {}

    def relation(self, name: str) -> Relation:
        return self.subqueries.get(name) or self.rules.logic.relations[name]

    def method(self, relation: Relation, choice: Choice = "founded") -> Method:
        if (key := (id(relation), choice == "every")) not in self._methods:
            name = relation.name
            improves = (
                name in self.rules.ranked
                or relation.role is Role.STEP
                or invent(name, Role.CANDIDATES) in self.rules.ranked
            )
            is_best = improves and set(relation.folds.values()) <= {"min", "max"}
            is_total = bool(relation.folds) and not is_best
            self._methods[key] = Method(relation, is_total, list(self._ways(relation, is_total, choice)))
        return self._methods[key]

    def _ways(self, relation: Relation, is_total: bool, choice: Choice) -> Iterator[Way]:
        is_subquery, rules = relation.name in self.subqueries, relation.rules
        identities: Sequence[tuple[Term, ...]] = [()] * len(rules)
        if is_subquery and len(rules) > 1:
            identities = pad_solutions([rule.body for rule in rules])[1]
        for rule, identity in zip(rules, identities, strict=True):
            keys = ((rule.head.args[position], position) for position in reversed(relation.keys))
            given = {var: n for var, n in keys if isinstance(var, Var) and (is_subquery or not var.type.nullable)}
            atoms = positive_atoms(rule.body)
            is_whole = is_total or choice == "every" or len(atoms) <= LONGEST_WHOLE_BODY
            is_whole |= any(atom.relation in self.rules.filled for atom in atoms)
            stages = [rule.body] if is_whole else one_atom_at_a_time(rule.body, given)
            aggregates = dict(self._aggregates(rule, {*given, *bound_variables(rule.body)}))
            for attains in list(relation.folds if not is_total else ()) or [None]:  # type: ignore[list-item]
                yield Way(rule, given, stages, attains, identity, aggregates)

    def _aggregates(self, rule: Rule, outer: set[Var]) -> Iterator[tuple[Var, Relation]]:
        for literal in rule.body:
            if isinstance(literal, Bind) and isinstance(total := literal.term, Aggregate):
                name = invent(rule.head.relation, label=f"aggregate{len(self.subqueries)}")
                keys = [var for var in ordered_variables(total) if var in outer]
                head = Atom(name, (*keys, replace(total, bodies=())), span=total.span)
                self.subqueries[name] = relation_of(*(Rule(head, body, rule.origin) for body in total.bodies))
                self.levels[name] = ceil(self.levels[rule.head.relation]) - 0.5
                yield literal.var, self.subqueries[name]

    def query(self, method: Method, goals: str, choice: Choice, most: int | None) -> str:
        """Rows of (goal, way, cells, premises, solutions, place), with the values of `Way.reported` as the cells.

        A total lists its `most` weightiest solutions.
        """
        relation = method.relation
        values = [f"{value} AS c{n}" for n, value in enumerate(typed_cells("goal.cells", relation.columns))]
        items = ", ".join(["goal", *values, f"[]::{GOAL_TYPE}[] AS premises", "-1::BIGINT AS height"])
        start = f"(SELECT {items} FROM {goals} WHERE goal.relation = {text.string(relation.name)})"
        is_founded = choice == "founded" or method.is_total
        found = union([self._solutions(method, n, start, is_founded) for n in range(len(method.ways))])
        if method.ways[0].identity:
            found = f"FROM ({found}) QUALIFY row_number() OVER (PARTITION BY goal, identity ORDER BY way) = 1"
        order = "weight DESC NULLS LAST, way, sorter" if method.is_total else "height, way, sorter"
        most = most if method.is_total or choice == "some" else 1 if choice == "founded" else None
        solutions = "count(*) OVER (PARTITION BY goal)" if method.is_total or choice == "some" else "1"
        place = f"row_number() OVER (PARTITION BY goal, attains ORDER BY {order})"
        query = (
            f"SELECT goal, way, cells, premises, {solutions} AS solutions, {place} AS place FROM {text.nested(found)}"
        )
        return query + (f"\nQUALIFY place <= {most}" if most else "")

    def _solutions(self, method: Method, number: int, source: str, is_founded: bool) -> str:
        way, relation = method.ways[number], method.relation
        columns = {var: f"c{position}" for var, position in way.given.items()}
        below = self.rules.ranked.get(relation.name, frozenset()) if is_founded else frozenset()
        for position, body in enumerate(way.stages):
            stage = Stage(source, columns, body, self.catalog)
            query, columns = self._joined(stage, body, way, below), stage.columns
            if later := way.stages[position + 1 :]:
                live = variables((way.rule.head, *later))
                kept = ", ".join(["goal", *(column for var, column in columns.items() if var in live)])
                first = f"row_number() OVER (PARTITION BY {kept} ORDER BY height, premises) = 1"
                query = f"FROM {text.nested(query)} QUALIFY {first}"
            source = text.nested(query)
        select = Stage(source, columns, (), self.catalog).select
        for position, term in enumerate(way.rule.head.args):
            is_matched = position in relation.keys or position == way.attains
            if is_matched and position not in way.given.values() and not isinstance(term, Rank):
                select = select.where(f"{select.term(offered(term))} IS NOT DISTINCT FROM {PRIOR}.c{position}")
        reported = [(select.term(var), var.type) for var in way.reported]
        sorter = ", ".join(
            f"{value}, 'ASC NULLS LAST'" for value in [*(it for it, _ in reported), "''"]
        )  # text makes it a BLOB
        identity = (
            (text.literal(it.value) if isinstance(it, Const) else select.term(it), it.type) for it in way.identity
        )
        return select.sql(
            [
                *("goal", "premises", "height", f"{number} AS way", f"{way.attains or 0} AS attains"),
                f"{as_cells(reported)} AS cells",
                f"{as_cells(identity)} AS identity",
                f"create_sort_key({sorter}) AS sorter",
                f"{_weight(way.rule, relation, select)} AS weight",
            ]
        )

    def _joined(self, stage: Stage, body: Body, way: Way, below: frozenset[str]) -> str:
        select, premises, ranks = stage.select, [], []
        for position, literal in enumerate(body):
            if isinstance(literal, Atom):
                name, alias = literal.relation, select.aliases[position]
                values = [f"{alias}.{column}" for column in self.catalog.columns(name)]
                rank = f"{alias}.{LEVEL}" if name in self.rules.ranked else _instant_read(literal, way.rule, select)
                premises.append(as_goal(name, rank, row_cells(values, self.relation(name).columns)))
                if name in self.rules.ranked.get(way.rule.head.relation, ()):
                    ranks.append(f"{alias}.{LEVEL}")
                if name in below:
                    select = select.where(f"{rank} < {PRIOR}.goal.rank")
            elif isinstance(literal, Bind) and (total := way.aggregates.get(literal.var)):
                values = [*map(select.term, total.rules[0].head.args[:-1]), select.term(literal.var)]
                premises.append(as_goal(total.name, None, row_cells(values, total.columns)))
        height = f"greatest({', '.join([f'{PRIOR}.height', *ranks])}) AS height"
        changed = f"list_concat({PRIOR}.premises, [{', '.join(premises)}]) AS premises, {height}"
        return select.sql([f"{PRIOR}.* REPLACE ({changed})", *stage.new_items])

    def walk(self, names: Sequence[str], goals: str, most: int | None) -> str:
        """All the goals of a recursion that the proofs of these pass through.

        One CTE hashes each table once, where a statement for each step would scan it every time.
        """
        methods = [self.method(self.relation(name)) for name in names]
        steps = (f"SELECT unnest(premises) AS goal FROM ({self.query(it, 'walk', 'founded', most)})" for it in methods)
        inside = f"FROM ({union(list(steps))}) WHERE goal.relation IN ({', '.join(map(text.string, names))})"
        return f"WITH RECURSIVE walk(goal) AS (FROM {goals} UNION ({inside})) FROM walk"


def _instant_read(atom: Atom, rule: Rule, select: Select) -> str | None:
    for literal in rule.body if role_of(atom.relation) is Role.TIMELINE else ():
        match literal:
            case Test(Call("#inside", (moment, *ends))) if tuple(ends) == atom.args[-2:]:
                return f"epoch_us({select.term(moment)})"
    return None


def _weight(rule: Rule, relation: Relation, select: Select) -> str:
    """Puts first the solutions that decide a total: the extreme one, or those that add the most."""
    for position, function in relation.folds.items():
        term = rule.head.args[position]
        values = term.args if isinstance(term, Aggregate) else (term,)
        if function in ("min", "max") and values[0].type.kind not in NUMBERS:
            return f"({select.term(values[0])} = {PRIOR}.c{position})::DOUBLE"
        if function in ("sum", "avg", "min", "max", "arg_min", "arg_max") and values[-1].type.kind in NUMBERS:
            value = f"{select.term(values[-1])}::DOUBLE"
            return f"-{value}" if "min" in function else value if "max" in function else f"abs({value})"
    return "NULL::DOUBLE"
