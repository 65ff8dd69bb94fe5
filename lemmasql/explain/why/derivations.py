"""The SQL that joins a relation's rules against goals, to find how each was derived."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Literal as OneOf
from typing import NamedTuple

from lemmasql.analysis.logic import Relation, relation_of
from lemmasql.analysis.lowering import pad_solutions
from lemmasql.explain.evidence.goals import GOAL_TYPE, as_cells, as_goal, row_cells, typed_cells
from lemmasql.explain.evidence.joins import PRIOR, Stage, one_atom_at_a_time
from lemmasql.explain.evidence.rules import ProofRules
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.select import Select, union
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.names import Role, invent, role_of
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Rank, Rule, Term, Test, Var
from lemmasql.syntax.walk import bound_variables, contributed, ordered_variables, positive_atoms, variables

LONGEST_WHOLE_BODY = 4  # A body with more atoms is joined in stages, so that its solutions cannot multiply.
NUMBERS = {"int", "decimal", "float", "int32", "uint32", "float32", "int64", "uint64", "float64"}
# `founded` is one derivation from lower levels, `some` are a few of any level, and `every` leaves none out.
Choice = OneOf["founded", "some", "every"]


@dataclass(frozen=True, eq=False)
class RulePlan:
    """A rule, with its body in the stages in which it is joined.

    For a recursive `min` or `max`, `attains` is the column whose value the solution must give.
    """

    rule: Rule
    given: dict[Var, int]  # The head's variables that take their value from a column of the goal.
    stages: list[Body]
    attains: int | None
    identity: tuple[Term, ...]  # What tells its solutions from those of other arms, where they may coincide.
    aggregates: dict[Var, Relation]

    @property
    def reported(self) -> list[Var]:
        return list(dict.fromkeys([*self.given, *bound_variables(self.rule.body)]))

    @property
    def premises(self) -> list[Literal]:
        """The atoms and aggregates, in the order in which they are joined."""
        body = (literal for stage in self.stages for literal in stage)
        return [item for item in body if isinstance(item, Atom) or getattr(item, "var", None) in self.aggregates]


class RelationPlan(NamedTuple):
    """A total rests on all the solutions of its group. Any other row needs one, or one for each `min` and `max`."""

    relation: Relation
    is_total: bool
    rules: list[RulePlan]


class DerivationSql:
    """An aggregate in a body counts as a relation too, whose rows are never stored."""

    def __init__(self, rules: ProofRules, catalog: Catalog) -> None:
        self.rules, self.catalog = rules, catalog
        self.subqueries: dict[str, Relation] = {}
        self.stratum_order: dict[str, float] = dict(rules.stratum_order)
        self._plans: dict[tuple[int, bool], RelationPlan] = {}

    def relation(self, name: str) -> Relation:
        return self.subqueries.get(name) or self.rules.logic.relations[name]

    def plan(self, relation: Relation, choice: Choice = "founded") -> RelationPlan:
        if (key := (id(relation), choice == "every")) not in self._plans:
            name = relation.name
            is_recursive = name in self.rules.levelled or invent(name, Role.CANDIDATES) in self.rules.levelled
            improves = is_recursive or relation.role is Role.STEP
            is_best = improves and set(relation.folds.values()) <= {"min", "max"}
            is_total = bool(relation.folds) and not is_best
            self._plans[key] = RelationPlan(relation, is_total, list(self._rule_plans(relation, is_total, choice)))
        return self._plans[key]

    def _rule_plans(self, relation: Relation, is_total: bool, choice: Choice) -> Iterator[RulePlan]:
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
                yield RulePlan(rule, given, stages, attains, identity, aggregates)

    def _aggregates(self, rule: Rule, outer: set[Var]) -> Iterator[tuple[Var, Relation]]:
        for literal in rule.body:
            if isinstance(literal, Bind) and isinstance(total := literal.term, Aggregate):
                name = invent(rule.head.relation, label=f"aggregate{len(self.subqueries)}")
                keys = [var for var in ordered_variables(total) if var in outer]
                head = Atom(name, (*keys, replace(total, bodies=())), span=total.span)
                self.subqueries[name] = relation_of(*(Rule(head, body, rule.origin) for body in total.bodies))
                # It comes after all that it reads, and before the rule that holds it.
                self.stratum_order[name] = ceil(self.stratum_order[rule.head.relation]) - 0.5
                yield literal.var, self.subqueries[name]

    def query(self, relation_plan: RelationPlan, goals: str, choice: Choice, most: int | None) -> str:
        """Rows of (goal, plan, cells, premises, solutions, place), with the values of `RulePlan.reported` as the cells.

        A total lists its `most` solutions that weigh most. `height` is the highest level among the premises.
        """
        relation = relation_plan.relation
        values = [f"{value} AS c{n}" for n, value in enumerate(typed_cells("goal.cells", relation.columns))]
        items = ", ".join(["goal", *values, f"[]::{GOAL_TYPE}[] AS premises", "-1::BIGINT AS height"])
        start = f"(SELECT {items} FROM {goals} WHERE goal.relation = {text.string(relation.name)})"
        is_founded = choice == "founded" or relation_plan.is_total
        found = union([self._solutions(relation_plan, n, start, is_founded) for n in range(len(relation_plan.rules))])
        if relation_plan.rules[0].identity:
            found = f"FROM ({found}) QUALIFY row_number() OVER (PARTITION BY goal, identity ORDER BY plan) = 1"
        order = "weight DESC NULLS LAST, plan, sorter" if relation_plan.is_total else "height, plan, sorter"
        most = most if relation_plan.is_total or choice == "some" else 1 if choice == "founded" else None
        solutions = "count(*) OVER (PARTITION BY goal)" if relation_plan.is_total or choice == "some" else "1"
        place = f"row_number() OVER (PARTITION BY goal, attains ORDER BY {order})"
        items = f"goal, plan, cells, premises, {solutions} AS solutions, {place} AS place"
        return f"SELECT {items} FROM {text.nested(found)}" + (f"\nQUALIFY place <= {most}" if most else "")

    def _solutions(self, relation_plan: RelationPlan, number: int, source: str, is_founded: bool) -> str:
        plan, relation = relation_plan.rules[number], relation_plan.relation
        columns = {var: f"c{position}" for var, position in plan.given.items()}
        below = self.rules.levelled.get(relation.name, frozenset()) if is_founded else frozenset()
        for position, body in enumerate(plan.stages):
            stage = Stage(source, columns, body, self.catalog)
            query, columns = self._joined(stage, body, plan, below), stage.columns
            if later := plan.stages[position + 1 :]:
                live = variables((plan.rule.head, *later))
                kept = ", ".join(["goal", *(column for var, column in columns.items() if var in live)])
                first = f"row_number() OVER (PARTITION BY {kept} ORDER BY height, premises) = 1"
                query = f"FROM {text.nested(query)} QUALIFY {first}"
            source = text.nested(query)
        select = Stage(source, columns, (), self.catalog).select
        for position, term in enumerate(plan.rule.head.args):
            is_matched = position in relation.keys or position == plan.attains
            if is_matched and position not in plan.given.values() and not isinstance(term, Rank):
                select = select.where(f"{select.term(contributed(term))} IS NOT DISTINCT FROM {PRIOR}.c{position}")
        reported = [(select.term(var), var.type) for var in plan.reported]
        # The empty text at the end makes the key a BLOB whatever the values are, so that all rules' keys have one type.
        sorter = ", ".join(f"{value}, 'ASC NULLS LAST'" for value in [*(value for value, _ in reported), "''"])
        values = (text.literal(term.value) if isinstance(term, Const) else select.term(term) for term in plan.identity)
        identity = zip(values, (term.type for term in plan.identity), strict=True)
        return select.sql(
            [
                *("goal", "premises", "height", f"{number} AS plan", f"{plan.attains or 0} AS attains"),
                f"{as_cells(reported)} AS cells",
                f"{as_cells(identity)} AS identity",
                f"create_sort_key({sorter}) AS sorter",
                f"{_weight(plan.rule, relation, select)} AS weight",
            ]
        )

    def _joined(self, stage: Stage, body: Body, plan: RulePlan, below: frozenset[str]) -> str:
        select, premises, levels = stage.select, [], []
        for position, literal in enumerate(body):
            if isinstance(literal, Atom):
                name, alias = literal.relation, select.aliases[position]
                values = [f"{alias}.{column}" for column in self.catalog.columns(name)]
                level = f"{alias}.{LEVEL}" if name in self.rules.levelled else _instant_read(literal, plan.rule, select)
                premises.append(as_goal(name, level, row_cells(values, self.relation(name).columns)))
                if name in self.rules.levelled.get(plan.rule.head.relation, ()):
                    levels.append(f"{alias}.{LEVEL}")
                if name in below:
                    select = select.where(f"{level} < {PRIOR}.goal.level")
            elif isinstance(literal, Bind) and (total := plan.aggregates.get(literal.var)):
                values = [*map(select.term, total.rules[0].head.args[:-1]), select.term(literal.var)]
                premises.append(as_goal(total.name, None, row_cells(values, total.columns)))
        height = f"greatest({', '.join([f'{PRIOR}.height', *levels])}) AS height"
        changed = f"list_concat({PRIOR}.premises, [{', '.join(premises)}]) AS premises, {height}"
        return select.sql([f"{PRIOR}.* REPLACE ({changed})", *stage.new_items])

    def walk(self, names: Sequence[str], goals: str, most: int | None) -> str:
        """All the goals of a recursion that the proofs of these pass through.

        One CTE hashes each table once, where a statement for each step would scan it every time.
        """
        queries = (self.query(self.plan(self.relation(name)), "walk", "founded", most) for name in names)
        steps = [f"SELECT unnest(premises) AS goal FROM ({query})" for query in queries]
        inside = f"FROM ({union(steps)}) WHERE goal.relation IN ({', '.join(map(text.string, names))})"
        return f"WITH RECURSIVE walk(goal) AS (FROM {goals} UNION ({inside})) FROM walk"


def _instant_read(atom: Atom, rule: Rule, select: Select) -> str | None:
    """The SQL for the microsecond at which `at` reads the atom, if it does."""
    for literal in rule.body if role_of(atom.relation) is Role.TIMELINE else ():
        match literal:
            case Test(Call("#inside", (moment, *ends))) if tuple(ends) == split_interval(atom.args).ends:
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
