"""Replaces the atoms of `inline` relations by their bodies, whose variables may be grounded only by the caller."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import count

from lemmasql.syntax.names import written
from lemmasql.syntax.souffle.grounding import ungrounded
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.statements import Relation
from lemmasql.syntax.souffle.traversal import all_names, equal, in_scope, rename, replace_outermost, scope_names
from lemmasql.syntax.tree import Aggregate, Atom, Body, Const, Not, Or, Rule, Term, Var
from lemmasql.syntax.walk import Node, atoms, substitute, variables, walk

MOST_COPIES = 20_000


def inline(rules: Sequence[Rule], relations: Mapping[str, Relation]) -> list[Rule]:
    """An inline relation that can be computed by itself stays a relation under `!` and in aggregates."""
    if not relations:
        return list(rules)
    definitions: dict[str, list[Rule]] = {name: [] for name in relations}
    for rule in rules:
        if rule.head.relation in relations:
            definitions[rule.head.relation].append(rule)
    inliner = _Inliner()
    for name in _callees_first(definitions, relations):
        inliner.define(name, definitions[name])
    kept = [inliner.rule(rule) for rule in rules if rule.head.relation not in relations]
    needed: set[str] = set()
    for rule in kept:  # the loop also visits the rules that it appends
        for name in sorted(name for name in _uses(rule) if name in relations and name not in needed):
            needed.add(name)
            kept += inliner.definitions[name]
    return kept


def _uses(rule: Rule) -> set[str]:
    return {atom.relation for atom in atoms((rule.head.args, rule.body))}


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
        self.existential: set[str] = set()  # relations with named variables that their heads lack
        self.copied = 0
        self.serial = count(1)

    def define(self, name: str, rules: Sequence[Rule]) -> None:
        if any(_uses(rule) & self.open or ungrounded(rule.head.args, rule.body, set()) for rule in rules):
            self.open.add(name)
        if any(written(local) != "_" for rule in rules for local in scope_names(rule.body) - all_names(rule.head)):
            self.existential.add(name)
        self.definitions[name] = [self.rule(rule) for rule in rules]

    def rule(self, rule: Rule) -> Rule:
        return Rule(rule.head, replace_outermost(rule.body, self.change), rule.origin)

    def change(self, node: Node) -> Node | None:
        match node:
            case Var() | Const():
                return node
            case Not((Atom(relation),)) if relation in self.existential:
                remedy = "remove `inline`"
                raise invalid(
                    "inline", f"`{written(relation)}` is negated, but inlining it adds variables", node.span, remedy
                )
            case Not((Atom(relation),)) if relation not in self.open:
                return node
            case Atom(relation) if relation not in self.open and self.copied > MOST_COPIES // 2:
                return node  # save the rest of the budget for relations that must be inlined
            case Atom(relation) if self.definitions.get(relation):
                return Or(tuple(self.copy(rule, node) for rule in self.definitions[relation]), node.span)
            case Aggregate():
                for atom in atoms(node):
                    if atom.relation in self.open:
                        feature = "an aggregate over an inline relation that its callers ground"
                        raise unsupported(feature, atom.span, "aggregate over a relation that uses it")
                return node
        return None

    def copy(self, rule: Rule, call: Atom) -> Body:
        self.copied += sum(1 for _ in walk(rule.body))
        if self.copied > MOST_COPIES:
            raise unsupported(f"inlining over {MOST_COPIES:,} terms", call.span, "remove `inline`")
        copy = rename(rule, all_names(rule), f"i{next(self.serial)}")
        values: dict[Var, Term] = {}
        equations = []
        for parameter, arg in zip(copy.head.args, call.args, strict=True):
            if isinstance(parameter, Var) and parameter not in values and isinstance(arg, Var | Const):
                values[parameter] = arg
            else:
                equations.append(equal(arg, parameter))
        # The common tree would read a variable that stands only under `!` as local, rather than as ungrounded.
        negated = variables(tuple(node for node in in_scope(copy.body) if isinstance(node, Not)))
        loose = [each for each in ungrounded(copy.head.args, copy.body, set()) if each in negated and each in values]
        equations += [equal(parameter, parameter) for parameter in loose]
        return substitute((*copy.body, *equations), values)
