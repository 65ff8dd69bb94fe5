"""Passes that remove what has no bearing on the goals."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from lemmasql.analysis.logic import IDEMPOTENT, Logic
from lemmasql.rewrite.context import PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Call, Const, Rule, Term, Test, Var
from lemmasql.syntax.walk import Node, atoms, occurrences, positive_atoms, substitute, transform, variables, walk


def drop_unused_relations(logic: Logic, context: PassContext) -> Logic:
    """Drop the relations that no output or check reads, directly or not.

    >>> preview(drop_unused_relations, "e(1, 2). source(X) :- e(X, _). target(Y) :- e(_, Y). output target.")
    % source is dropped
    """
    needed = logic.needed_for(logic.goals)
    for name in (name for name, relation in logic.relations.items() if name not in needed and not relation.hidden):
        context.choose("prune", name, f"no output needs `{name}`")
    return drop_orphans(logic, context)


def drop_idle_checks(logic: Logic) -> Logic:
    """A rule that no output or constraint needs is not run, so it has no faults.

    >>> text = "n(0). inverse(1 / X) :- n(X). output n."
    >>> preview(lambda logic, context: drop_orphans(drop_idle_checks(logic), context), text)
    % inverse is dropped
    % inverse#fault is dropped
    """
    constraints = [check for check in logic.checks if check.kind in ("never", "warn")]
    needed = set(map(written, logic.needed_for(replace(logic, checks=tuple(constraints)).goals)))
    return replace(logic, checks=tuple(check for check in logic.checks if written(check.relation) in needed))


def drop_orphans(logic: Logic, context: PassContext) -> Logic:
    """As `drop_unused_relations`, but without notes: it clears up after other passes, which is no news to the user."""
    needed = logic.needed_for(logic.goals) if context.forced.get("prune", True) else logic.relations
    return replace(logic, relations={name: relation for name, relation in logic.relations.items() if name in needed})


def inline_aliases(logic: Logic, context: PassContext) -> Logic:
    """Replace a variable by the variable or constant that it equals, so that later passes see one shape of rule.

    >>> preview(inline_aliases, "q(1, 2). p(X, Y) :- q(X, Z), Z = 1, Y = X.")
    p(X, X) :- q(X, 1).
    """

    def inline(rule: Rule, _stratum: object) -> Rule:
        while found := next(((item, alias) for item in rule.body if (alias := _alias(item, rule))), None):
            rest = tuple(literal for literal in rule.body if literal is not found[0])
            rule = substitute(Rule(rule.head, rest, rule.origin), found[1])
        return rule

    return Editor(logic).rewrite_rules(inline) if context.forced.get("aliases", True) else logic


def _alias(literal: Node, rule: Rule) -> dict[Var, Term]:
    match literal:
        case Bind(var, Var() | Const() as term, each=False) if not (isinstance(term, Const) and term.value is None):
            return {var: term}
        case Test(Call("=", (Var() | Const() as left, Var() | Const() as right))) if left != right:
            joined = variables(tuple(positive_atoms(rule.body)))
            alias, value = (left, right) if isinstance(left, Var) else (right, left)
            if isinstance(alias, Var) and variables(literal) <= joined and "float" not in alias.type.kind:
                return {alias: value}
    return {}


def counted_relations(logic: Logic) -> set[str]:
    """The relations in which each row and column counts, as something totals or ranks their solutions."""
    counted: set[str] = set()
    for relation in logic.relations.values():
        bodies: list[Node] = [rule.body for rule in relation.rules if relation.counts_solutions]
        for node in walk(relation.rules):
            if isinstance(node, Aggregate) and node.function not in IDEMPOTENT:
                bodies += node.bodies
        counted.update(atom.relation for atom in atoms(tuple(bodies), subqueries=False))
    return counted


def drop_unused_columns(logic: Logic, context: PassContext) -> Logic:
    """Drop the columns that nothing reads. Here a closure shrinks to reachability.

    >>> preview(drop_unused_columns, '''
    ...     edge(1, 2). reached(Y) :- path(_, Y). output reached.
    ...     path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).''')
    reached(Y) :- path(Y).
    path(Y) :- edge(X, Y).
    path(Z) :- path(Y), edge(Y, Z).
    """
    whole, used = {*logic.goals, *counted_relations(logic)}, dict[str, set[int]]()
    for name, relation in logic.relations.items():
        stays_whole = name in whole or not relation.rules or relation.folds or relation.is_ranked
        used[name] = set(range(len(relation.columns))) if stays_whole else set()
    pending = dict.fromkeys(logic.relations)
    while pending:
        name, _ = pending.popitem()
        for rule in logic.relations[name].rules:
            uses = Counter(occurrences((*(rule.head.args[position] for position in used[name]), *rule.body)))
            for atom in atoms(rule.body):
                read = {n for n, arg in enumerate(atom.args) if not isinstance(arg, Var) or uses[arg] > 1}
                if read - used[atom.relation]:
                    used[atom.relation] |= read
                    pending[atom.relation] = None
    kept = {name: sorted(used[name]) for name in used if len(used[name]) < len(logic.relations[name].columns)}
    if not kept or not all(context.choose("project", name, "nothing reads some of its columns") for name in kept):
        return logic

    def narrow(node: Node) -> Node:
        if isinstance(node, Atom) and node.relation in kept:
            return replace(node, args=tuple(node.args[position] for position in kept[node.relation]))
        return node

    return logic.with_relations(
        replace(
            relation,
            columns=tuple(relation.columns[position] for position in sorted(used[name])),
            rules=transform(relation.rules, narrow),
        )
        for name, relation in logic.relations.items()
    )
