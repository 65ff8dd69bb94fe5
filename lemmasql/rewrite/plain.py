"""Passes that only make rules plainer, for SQL that people read."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.rewrite.context import PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.names import Role
from lemmasql.syntax.tree import Atom, Call, Const, Literal, Rule, Term, Test, Var
from lemmasql.syntax.walk import Node, occurrences, positive_atoms, transform, walk


def drop_copied_terms(logic: Logic, _context: PassContext) -> Logic:
    """Drop each column of the terms of a recursive total that is constant or repeats another, if no rule uses it.

    Analysis keeps the group, the term, the rule's number and every variable, so that no two solutions merge.

    >>> from lemmasql.rewrite.tidy import inline_aliases
    >>> preview(lambda logic, context: drop_copied_terms(inline_aliases(logic, context), context), '''
    ...     owns(a, b, 60). big(a). big(Y) :- held(Y, S), S > 50.
    ...     held(Y, sum(S)) :- big(X), owns(X, Y, S).''')  # doctest: +ELLIPSIS
    held#draft#terms(Y, S, X) :- big#draft(X), owns(X, Y, S).
    ...
    """
    for terms in [relation for relation in logic.relations.values() if relation.role is Role.TERMS]:
        terms = logic.relations[terms.name]
        kept = sorted({*_telling_columns(terms), *_used_columns(logic, terms.name)})

        def narrow(node: Node, name: str = terms.name, kept: list[int] = kept) -> Node:
            if isinstance(node, Atom) and node.relation == name:
                return replace(node, args=tuple(node.args[position] for position in kept))
            return node

        logic = logic.with_relations([replace(terms, columns=tuple(terms.columns[position] for position in kept))])
        readers = (other for other in logic.relations.values() if terms.name in (other.name, *other.reads))
        logic = logic.with_relations([other.with_rules(transform(other.rules, narrow)) for other in readers])
    return logic


def _telling_columns(relation: Relation) -> list[int]:
    """The columns that tell its rows apart."""
    columns = list(zip(*(rule.head.args for rule in relation.rules), strict=True))
    is_constant = [len(set(terms)) == 1 and isinstance(terms[0], Const) for terms in columns]
    return [n for n, terms in enumerate(columns) if terms not in columns[:n] and not is_constant[n]]


def _used_columns(logic: Logic, name: str) -> set[int]:
    used = set()
    for rule in (rule for reader in logic.relations.values() if name in reader.reads for rule in reader.rules):
        uses = occurrences(rule)
        for atom in (node for node in walk(rule.body) if isinstance(node, Atom) and node.relation == name):
            used |= {n for n, arg in enumerate(atom.args) if not isinstance(arg, Var) or uses.count(arg) > 1}
    return used


def drop_interval_tests(logic: Logic, _context: PassContext) -> Logic:
    """Drop the test that an interval is not empty, where it is the interval of one row of a timeline.

    >>> from lemmasql.rewrite.tidy import inline_aliases
    >>> from lemmasql.rewrite.time import add_time
    >>> preview(lambda logic, context: drop_interval_tests(inline_aliases(add_time(logic), context), context),
    ...     "input job(p: text) temporal. works(P) :- job(P).")
    job(P, #from(T), #to(T2)) :- job#base(P, T, T2), T < T2.
    works(P, #from(T), #to(T2)) :- job(P, T, T2).
    """

    def without_tests(rule: Rule, _stratum: object) -> Rule:
        timelines = (atom for atom in positive_atoms(rule.body) if logic.relations[atom.relation].is_timeline)
        intervals = {split_interval(atom.args).ends for atom in timelines}
        body = (literal for literal in rule.body if _compared(literal) not in intervals)
        return replace(rule, body=tuple(body))

    return Editor(logic).rewrite_rules(without_tests)


def _compared(literal: Literal) -> tuple[Term, ...]:
    match literal:
        case Test(Call("<", sides)):
            return sides
    return ()
