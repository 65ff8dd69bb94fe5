"""Joins a recursive atom once with a union, rather than with each member of it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from lemmasql.analysis.logic import Relation, relation_of
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import WORTHWHILE_ROWS, PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.names import Role, roles_of
from lemmasql.syntax.tree import Atom, Rule, Var
from lemmasql.syntax.walk import atoms, ordered_variables, variables


class Product(NamedTuple):
    """A rule seen as a `common` atom joined with another, which supplies the `needed` variables."""

    rule: Rule
    common: Atom
    other: Atom
    needed: tuple[Var, ...]


def factor_rules(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """Merge the rules that join the same recursive atom, so that each round reads it once.

    >>> preview(factor_rules, "a(1, 2). b(2, 3). p(3, 4). p(X, Z) :- a(X, Y), p(Y, Z). p(X, Z) :- b(X, Y), p(Y, Z).")
    p(X, Z) :- p#base(X, Z).
    p(X, Z) :- p(Y, Z), p#union(X, Y).
    p#union(X, Y) :- a(X, Y).
    p#union(X, Y) :- b(X, Y).
    """
    if not stratum.is_recursive or context.levelled:
        return
    uses = Counter(atom.relation for rule in stratum.rules for atom in atoms(rule.body))
    # These are the steps of split bodies that only one atom reads.
    private = {name for name in stratum.names if uses[name] == 1 and Role.JOIN in roles_of(name)}
    for relation in stratum.relations:
        groups: dict[Hashable, dict[int, Product]] = defaultdict(dict)
        for shape, product in _products(relation, stratum, editor):
            groups[shape][id(product.rule)] = product
        group = list(max(groups.values(), key=len, default={}).values())
        if len(group) < 2 or relation.name in private:
            continue
        reason = f"{len(group)} of its rules join the same atom, which is now joined once"
        if context.choose("factor", relation.name, reason, context.weight(stratum) >= WORTHWHILE_ROWS):
            _factor(editor, relation, group, private, stratum, context)


def _products(relation: Relation, stratum: Stratum, editor: Editor) -> Iterator[tuple[Hashable, Product]]:
    for rule in relation.rules:
        match rule.body:
            case (Atom() as first, Atom() as second) if not relation.folds:
                for common, other in ((first, second), (second, first)):
                    order = ordered_variables((rule.head, common))
                    needed = tuple(var for var in order if var in other.args)
                    args = (*rule.head.args, *common.args, *needed)
                    shape = [(order.index(arg), arg.type) if isinstance(arg, Var) else arg for arg in args]
                    joins_null = any(column.type.nullable for column in editor.relations[other.relation].columns)
                    if common.relation in stratum.members and not joins_null:
                        yield (common.relation, *shape), Product(rule, common, other, needed)


def _factor(
    editor: Editor, relation: Relation, group: list[Product], private: set[str], stratum: Stratum, context: PassContext
) -> None:
    name, members = editor.new_name(relation.name, "union"), []
    for rule, _, other, needed in group:
        source = editor.relations[other.relation]
        if other.relation in private and len(source.rules) == 1 and len(other.args) == len(needed):
            (step,) = source.rules  # Nothing else reads this step, so its rule can feed the union directly.
            editor.put(source.with_rules([]))
            terms = dict(zip(other.args, step.head.args, strict=True))
            members.append(Rule(Atom(name, tuple(terms[var] for var in needed)), step.body, rule.origin))
        else:
            members.append(Rule(Atom(name, needed), (other,), rule.origin))
    first = group[0]
    joined = Rule(first.rule.head, (first.common, Atom(name, first.needed)), first.rule.origin)
    others = [rule for rule in relation.rules if not any(rule is product.rule for product in group)]
    editor.put(relation_of(*members), relation.with_rules([*others, joined]))
    rarely_repeats = all(_rarely_repeats(member, relation, stratum, context) for member in members)
    if rarely_repeats and context.choose("no-distinct", relation.name, "the union that it joins has few repeats"):
        editor.keep_repeats(name)


def _rarely_repeats(member: Rule, owner: Relation, stratum: Stratum, context: PassContext) -> bool:
    """Whether the rule reads the owner at most once, beside one finished relation whose row the head all but fixes.

    Such a rule gives about one row for each solution, and the recursion still ends, as the owner drops repeats.
    """
    others = [literal for literal in member.body if not (isinstance(literal, Atom) and literal.relation == owner.name)]
    match others:
        case [Atom() as atom] if len(member.body) <= 2 and atom.relation not in stratum.members:
            shown = [position for position, arg in enumerate(atom.args) if arg in member.head.args]
            is_whole = variables(member.body) <= variables((member.head, atom))
            statistics = context.statistics
            return is_whole and statistics.rows(atom.relation) < 2 * statistics.distinct(atom.relation, shown)
    return False
