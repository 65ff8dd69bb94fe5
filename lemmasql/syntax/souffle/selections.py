"""Lowers `choice-domain`, subsumption and `.limitsize`, by which a relation holds only some of the rows derived for it.

Each becomes plain rules where the result does not depend on when a row arrives. Elsewhere it becomes a `Selection`,
which `engine.selection` applies round by round.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lemmasql.errors import Span, did_you_mean
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.parsers import Problems
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.relations import Relations
from lemmasql.syntax.souffle.schema import Schema
from lemmasql.syntax.souffle.statements import Directive, Relation
from lemmasql.syntax.souffle.traversal import equal
from lemmasql.syntax.tree import Aggregate, Atom, Call, Column, Const, Not, Origin, Rank, Rule, Selection, Test, Var
from lemmasql.syntax.types import INT32
from lemmasql.syntax.walk import atoms, positive_atoms, rename_relations

# Which way a relation improves, given `dominated OPERATOR dominant`.
KEPT = {"<": "max", "<=": "max", ">": "min", ">=": "min"}
LONGEST_LIMIT = 18  # digits


class Selections:
    """`deletions` has the subsumptive clauses of each relation. Each starts with the worse row and the better one."""

    def __init__(self, relations: Relations, schema: Schema, deletions: Mapping[str, Sequence[Rule]]) -> None:
        self.relations, self.schema, self.deletions = relations, schema, deletions
        conditions = ((name, atom.relation) for name, rules in deletions.items() for atom in atoms(tuple(rules)))
        self.recursion = relations.recursions((name, read) for name, read in conditions if read != name)
        self.found: list[Selection] = []
        self.fallbacks: list[tuple[Selection, tuple[Rule, ...]]] = []
        self.selective: set[str] = set()  # the relations, as the user names them, that have a selection

    def lower(self, limits: Sequence[Directive], problems: Problems) -> None:
        for directive in limits:
            with problems:
                self.limit(directive)
        for relation in self.schema.relations.values():
            with problems:
                if relation.choices:
                    self.choose(relation)
        # A minimum or maximum comes last, since it can be an aggregate only in a recursion that has no selection.
        for name in sorted(self.deletions, key=lambda name: bool(_extreme_of(self.deletions[name]))):
            with problems:
                self.subsume(name, self.deletions[name])

    def is_recursive(self, name: str) -> bool:
        return bool(self.recursion(name))

    def is_equivalence(self, name: str) -> bool:
        return name in self.schema.relations and "eqrel" in self.schema.relations[name].qualifiers

    def add(self, name: str, selection: Selection) -> None:
        self.selective.add(name)
        self.found.append(selection)

    def limit(self, directive: Directive) -> None:
        """Soufflé looks at a limit only between rounds, so outside recursion it has no effect."""
        _, name, options, span = directive
        recursion = self.recursion(name)
        if any(map(self.is_equivalence, recursion)):
            if recursion != {name}:  # Alone, it recurs only by our own rules that close it.
                feature = "`.limitsize` in a recursion with an `eqrel`"
                raise unsupported(feature, span, "end the recursion with a test, or close the relation after it")
        elif recursion:
            size = options.get("n", "")
            if not (size.isascii() and size.isdigit()) or len(size) > LONGEST_LIMIT:
                raise invalid(
                    "option", "this limit is not a number of rows", span, f"write `.limitsize {name}(n=1000)`"
                )
            self.add(name, Selection(name, "`.limitsize` in recursion", span, limit=int(size)))

    def choose(self, relation: Relation) -> None:
        """Each row is offered with a priority: the input comes first, then each clause, and recursive ones last."""
        name, span, relations = relation.name, relation.span, self.relations
        keys = self.keys(relation)
        if self.is_equivalence(name) or (name in self.deletions and self.is_recursive(name)):
            feature = "`choice-domain` with `eqrel`, or with subsumption in recursion,"
            raise unsupported(feature, span, "make the choice in a relation of its own")
        relations.separate_input(name)
        priority = Column(invent("priority"), INT32)
        offered = invent(name, label="offered")
        relations.declare(offered, (priority, *(relations.declarations[name].columns or ())), span)
        rules = relations.rules
        for position in relations.positions(name):
            head, reads = rules[position].head, {atom.relation for atom in atoms(rules[position].body)}
            is_late = name in reads or not reads.isdisjoint(self.recursion(name))
            order = 0 if position == len(rules) - 1 else 1 + position + (len(rules) if is_late else 0)
            relations.set_head(position, replace(head, relation=offered, args=(Const(order, INT32, span), *head.args)))
        row = relations.row(offered)
        tests = []
        if len(keys) > 1 or self.is_recursive(name):
            feature = "`choice-domain` in recursion" if self.is_recursive(name) else "`choice-domain` with several keys"
            self.add(name, Selection(offered, feature, span, keys=tuple(tuple(n + 1 for n in key) for key in keys)))
        else:
            first = Rank(row, (False,) * len(row), tuple(row[n + 1] for n in keys[0]), span=span)
            tests.append(equal(first, Const(1, span=span)))
        relations.derive(span, Atom(name, row[1:]), Atom(offered, row), *tests)

    def keys(self, relation: Relation) -> list[list[int]]:
        """The columns of each key. A key that contains another one adds nothing, and is left out."""
        owners = [attribute.name for attribute in relation.attributes for _ in self.schema.columns([attribute])]
        names = [attribute.name for attribute in relation.attributes]
        for name, span in (attribute for key in relation.choices for attribute in key):
            if name not in names:
                remedy = did_you_mean(name, names, "name one of its attributes")
                raise invalid("unknown-column", f"`{relation.name}` has no attribute `{name}`", span, remedy)
        keys = list(dict.fromkeys(frozenset(name for name, _ in key) for key in relation.choices))
        least = [key for key in keys if not any(other < key for other in keys)]
        return [[n for n, owner in enumerate(owners) if owner in key] for key in least]

    def subsume(self, name: str, deletions: Sequence[Rule]) -> None:
        span = deletions[0].origin.span
        if any(_rows(rule)[1].relation != name for rule in deletions):
            raise invalid("subsumption", "these rows are of different relations", span, f"use `{name}` on both sides")
        if self.is_equivalence(name):
            raise invalid("subsumption", "an `eqrel` cannot lose rows", span, "copy it to another relation first")
        extreme = _extreme_of(deletions)
        if self.is_recursive(name):
            self.subsume_in_recursion(name, deletions, span)
        elif extreme:
            self.keep_extreme(name, *extreme, span)
        else:
            self.drop_dominated(name, deletions)

    def subsume_in_recursion(self, name: str, deletions: Sequence[Rule], span: Span) -> None:
        extreme = _extreme_of(deletions)
        dominated = invent(name, Role.DOMINATED)
        # The last rule never runs. It puts the search for dominated rows in the same recursion as their relation.
        row = self.relations.row(name)
        link = Rule(Atom(name, row, span=span), (Atom(dominated, row, span=span),), Origin(span))
        rules = (*(_dominated(rule, dominated) for rule in deletions), link)
        selection = Selection(name, "this subsumption in recursion", span, dominated=dominated)
        if extreme and self.selective.isdisjoint(self.recursion(name)):
            self.keep_extreme(name, *extreme, span)
            self.fallbacks.append((selection, rules))
        else:
            self.relations.add_helper(name, Role.DOMINATED)
            self.relations.rules += rules
            self.add(name, selection)

    def keep_extreme(self, name: str, position: int, function: str, span: Span) -> None:
        def pooled(head: Atom) -> Atom:
            best = Aggregate(function, (head.args[position],), span=span)
            return replace(head, args=(*head.args[:position], best, *head.args[position + 1 :]))

        relations, row = self.relations, self.relations.row(name)
        if not relations.positions(name):
            relations.derive(span, Atom(name, row), Atom(relations.divert(name, "all"), row))
        for place in relations.positions(name):
            relations.set_head(place, pooled(relations.rules[place].head))

    def drop_dominated(self, name: str, deletions: Sequence[Rule]) -> None:
        relations, row = self.relations, self.relations.row(name)
        everything, dominated = relations.divert(name, "all"), relations.add_helper(name, Role.DOMINATED)
        relations.rules += (rename_relations(_dominated(rule, dominated), {name: everything}) for rule in deletions)
        relations.derive(deletions[0].origin.span, Atom(name, row), Atom(everything, row), Not((Atom(dominated, row),)))


def _rows(deletion: Rule) -> list[Atom]:
    return positive_atoms(deletion.body)[:2]


def _dominated(deletion: Rule, name: str) -> Rule:
    """The rule for the rows that a deletion removes. No row dominates itself."""
    worse, better = _rows(deletion)
    same = tuple(equal(*pair) for pair in zip(worse.args, better.args, strict=True))
    return Rule(replace(worse, relation=name), (*deletion.body, Not(same, deletion.origin.span)), deletion.origin)


def _extreme_of(deletions: Sequence[Rule]) -> tuple[int, str] | None:
    extremes = set(map(_extreme, deletions))
    return extremes.pop() if len(extremes) == 1 else None


def _extreme(deletion: Rule) -> tuple[int, str] | None:
    """The column and function, if the deletion has the form `r(x, a) <= r(x, b) :- a < b.`"""
    match deletion.body:
        case (Atom(_, worse), Atom(_, better), Test(Call(function, sides))):
            operator = function.removeprefix("souffle.")
        case _:
            return None
    differing = [index for index, pair in enumerate(zip(worse, better, strict=True)) if pair[0] != pair[1]]
    distinct = {arg for arg in (*worse, *better) if isinstance(arg, Var)}
    if operator not in KEPT or len(differing) != 1 or len(distinct) != len(worse) + 1:
        return None
    pair = worse[differing[0]], better[differing[0]]
    if sides == pair:
        return differing[0], KEPT[operator]
    return (differing[0], "min" if KEPT[operator] == "max" else "max") if sides == pair[::-1] else None
