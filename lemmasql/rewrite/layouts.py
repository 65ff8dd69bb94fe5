"""Chooses which column of each relation in a stratum to pack. pack.py says what packing is.

A rule works *word-wise* on a variable if the head has it once, and the body only in atoms, once in each. Whatever the
rule does for one value it then does for all, so it can do so for 64 at a time.

Atoms with the variable are then joined on its word, so each row meets those of 63 other values too. Where words are
sparse, that can make 64 times the solutions for each such atom, unless its other columns narrow the join down.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.domains import Place
from lemmasql.syntax.names import Role, roles_of
from lemmasql.syntax.tree import Atom, Not, Rule, Var
from lemmasql.syntax.walk import occurrences, positive_atoms, variables

MOST_TRIED = 8  # Past this many layouts, a column that an earlier one has starts no new one.
MOST_GROUPS = 2  # of atoms that meet only by a word. Dense words repay one such product, but not two.
Layout = Mapping[str, int]  # The packed column of each relation that has one.


class Link(NamedTuple):
    """A column of a rule's head that it can fill word-wise from the `carriers`, which are columns of the recursion."""

    head: Place
    carriers: tuple[Place, ...]

    def fits(self, layout: Layout) -> bool:
        return all(layout.get(name) == position for name, position in (self.head, *self.carriers))


def word_wise_variables(rule: Rule) -> Iterator[tuple[int, Var]]:
    """Each position of the head with a variable on which the rule works word-wise."""
    uses = Counter(occurrences(rule))
    negated = [literal.body[0] for literal in rule.body if isinstance(literal, Not) and len(literal.body) == 1]
    holders = [atom for atom in (*rule.body, *negated) if isinstance(atom, Atom)]
    for position, var in enumerate(rule.head.args):
        if (
            isinstance(var, Var)
            and not var.type.nullable
            and uses[var] == 1 + sum(var in atom.args for atom in holders)
        ):
            yield position, var


def links_of(rule: Rule, names: set[str]) -> Iterator[Link]:
    """`names` are the relations that can carry bits."""
    for position, var in word_wise_variables(rule):
        holders = (atom for atom in positive_atoms(rule.body) if atom.relation in names and var in atom.args)
        carriers = tuple((atom.relation, atom.args.index(var)) for atom in holders)
        if carriers and _separate_groups(*_keys_beside(var, rule, names)) <= MOST_GROUPS:
            yield Link((rule.head.relation, position), carriers)


def only_filters(var: Var, rule: Rule, names: set[str]) -> bool:
    """Whether all but one of the variable's atoms have at most one word of bits for each solution of the rest."""
    holders, others = _keys_beside(var, rule, names)
    return not holders or any(all(keys <= first.union(*others) for keys in holders) for first in holders)


def mask_keys(atom: Atom, var: Var, rule: Rule) -> set[Var]:
    """The atom's other variables that the rest of the rule needs. A mask leaves out the remaining columns."""
    uses = Counter(occurrences(rule))
    return {other for other in variables(atom) - {var} if uses[other] > atom.args.count(other)}


def _keys_beside(var: Var, rule: Rule, names: set[str]) -> tuple[list[set[Var]], list[set[Var]]]:
    """The other variables of each atom that has this one and some more, and the variables of each atom without it."""
    joins = positive_atoms(rule.body)
    holders = [atom for atom in joins if var in atom.args]
    keys = (variables(atom) - {var} if atom.relation in names else mask_keys(atom, var, rule) for atom in holders)
    return list(filter(None, keys)), [variables(atom) for atom in joins if var not in atom.args]


def _separate_groups(holders: list[set[Var]], others: list[set[Var]]) -> int:
    """Into how many groups the holders fall, if no chain of shared variables leads from one group to another."""
    if len(holders) < 2:
        return len(holders)
    reached = set(holders[0])
    while further := [own for own in (*holders, *others) if own & reached and not own <= reached]:
        reached.update(*further)
    return 1 + _separate_groups([keys for keys in holders if not keys <= reached], others)


def best_layout(stratum: Stratum) -> Layout:
    """Of the layouts that grow from one column along the links, the one in which most joins are word-wise."""
    names = set(stratum.names)
    links = [(len(rule.body) > 1, list(links_of(rule, names))) for rule in stratum.rules]
    joins = [own for is_join, own in links if is_join]
    neighbours: dict[Place, list[Link]] = defaultdict(list)
    for link in (link for _, own in sorted(links, key=lambda pair: not pair[0]) for link in own):
        for place in (link.head, *link.carriers):
            neighbours[place].append(link)
    layouts: list[Layout] = [{}]
    for start in sorted(neighbours):
        if not any(start in layout.items() for layout in layouts[MOST_TRIED:]):
            layouts.append(_only_gainers(_grown(start, neighbours), joins))
    return max(layouts, key=lambda layout: len(_packed_joins(layout, joins)))


def _grown(start: Place, neighbours: Mapping[Place, list[Link]]) -> Layout:
    layout, pending = dict([start]), [start]
    for place in pending:
        for link in neighbours[place]:
            places = dict.fromkeys((link.head, *link.carriers))
            if len(dict(list(places))) == len(places) and all(layout.get(name, n) == n for name, n in places):
                pending += [(name, n) for name, n in places if name not in layout]
                layout |= dict(list(places))
    return layout


def _packed_joins(layout: Layout, joins: list[list[Link]]) -> list[Link]:
    return [link for own in joins for link in own if link.fits(layout)]


def _only_gainers(layout: Layout, joins: list[list[Link]]) -> Layout:
    """A relation gains if a packed join derives it or reads it. An intermediate result must do both to gain."""
    packed = _packed_joins(layout, joins)
    heads, carriers = {link.head[0] for link in packed}, {name for link in packed for name, _ in link.carriers}
    is_step = {name for name in layout if not roles_of(name) <= {Role.CODED}}
    gainers = (heads & carriers) | ((heads | carriers) - is_step)
    kept = {name: position for name, position in layout.items() if name in gainers}
    return layout if kept == layout else _only_gainers(kept, joins)
