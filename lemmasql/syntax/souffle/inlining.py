"""Replaces the atoms of `inline` relations by their bodies, whose variables may be grounded only by the caller."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import count

from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.scoping import ungrounded
from lemmasql.syntax.souffle.statements import Relation
from lemmasql.syntax.souffle.traversal import Node, equal, names, rebuild, rename, substitute, walk
from lemmasql.syntax.tree import Aggregate, Atom, Body, Const, Not, Or, Rule, Term, Var

MOST_COPIES = 20_000


def inline(rules: Sequence[Rule], relations: Mapping[str, Relation]) -> list[Rule]:
    """An inline relation that can be computed by itself stays a relation under `!` and in aggregates."""
    if not relations:
        return list(rules)
    definitions = {name: [rule for rule in rules if rule.head.relation == name] for name in relations}
    inliner = _Inliner()
    for name in _callees_first(definitions, relations):
        inliner.define(name, definitions[name])
    kept = [inliner.rule(rule) for rule in rules if rule.head.relation not in relations]
    needed: set[str] = set()
    for rule in kept:  # grows as it is read
        for name in sorted((_uses(rule) & relations.keys()) - needed):
            needed.add(name)
            kept += inliner.definitions[name]
    return kept


def _uses(rule: Rule) -> set[str]:
    return {node.relation for node in walk([*rule.head.args, *rule.body]) if isinstance(node, Atom)}


def _callees_first(definitions: Mapping[str, Sequence[Rule]], relations: Mapping[str, Relation]) -> list[str]:
    graph = {name: sorted(set().union(*map(_uses, rules)) & relations.keys()) for name, rules in definitions.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1]
        message = f"inline relations depend on themselves: {' -> '.join(cycle)}"
        raise invalid("cycle", message, relations[cycle[0]].span, "remove `inline` from one of them") from None


class _Inliner:
    def __init__(self) -> None:
        self.definitions: dict[str, list[Rule]] = {}
        self.open: set[str] = set()  # relations that rely on their callers for values
        self.copied = 0
        self.serial = count(1)

    def define(self, name: str, rules: Sequence[Rule]) -> None:
        if any(_uses(rule) & self.open or ungrounded(rule.head.args, rule.body, set()) for rule in rules):
            self.open.add(name)
        self.definitions[name] = [self.rule(rule) for rule in rules]

    def rule(self, rule: Rule) -> Rule:
        return replace(rule, head=rebuild([rule.head], self.change)[0], body=rebuild(rule.body, self.change))

    def change(self, node: Node) -> Node | None:
        match node:
            case Not((Atom(relation),)) if relation not in self.open:
                return node
            case Atom(relation) if self.definitions.get(relation):
                return Or(tuple(self.copy(rule, node) for rule in self.definitions[relation]), node.span)
            case Aggregate():
                for atom in walk([node]):
                    if isinstance(atom, Atom) and atom.relation in self.open:
                        feature = "an aggregate over an inline relation that its callers ground"
                        raise unsupported(feature, atom.span, "aggregate over a relation that uses it")
                return node
        return None

    def copy(self, rule: Rule, call: Atom) -> Body:
        self.copied += sum(1 for _ in walk(rule.body))
        if self.copied > MOST_COPIES:
            raise unsupported(f"inlining over {MOST_COPIES:,} terms", call.span, "remove `inline`")
        own, suffix = names([rule.head, *rule.body]), f"i{next(self.serial)}"
        values: dict[str, Term] = {}
        equations = []
        for parameter, arg in zip(rename(rule.head.args, own, suffix), call.args, strict=True):
            if isinstance(parameter, Var) and parameter.name not in values and isinstance(arg, Var | Const):
                values[parameter.name] = arg
            else:
                equations.append(equal(arg, parameter))
        return substitute([*rename(rule.body, own, suffix), *equations], values)
