"""Holds a column that rules only hand on as bits, 64 values to a word, so that one join moves them all."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from math import prod

from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Logic, Relation, relation_of
from lemmasql.analysis.strata import Stratum
from lemmasql.analysis.terms import call
from lemmasql.rewrite.context import WORTHWHILE_ROWS, Context
from lemmasql.rewrite.domains import Place, copy_column, number_values, pool_values
from lemmasql.rewrite.draft import Draft
from lemmasql.syntax import types
from lemmasql.syntax.names import Role, invent, roles_of
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Column, Const, Literal, Origin, Rule, Term, Test, Var
from lemmasql.syntax.walk import fresh, occurrences, positive_atoms

MOST_LAYOUTS = 5_000
FEWEST_VALUES = 16
Links = list[tuple[Rule, list[tuple[Place, Place]]]]
Layout = Mapping[str, int]  # the packed column of each relation that has one


def pack_carried_columns(logic: Logic, context: Context) -> Logic:
    """`p(X, Z) :- p(X, Y), e(Y, Z)` becomes `p(Word, Z, bit_or(Bits)) :- p(Word, Y, Bits), e(Y, Z)`."""
    draft, weights = Draft(logic), context.weights(logic)
    for stratum in draft.strata():
        if not stratum.is_recursive or any(relation.folds for relation in stratum.relations):
            continue
        if not context.forced.get("pack", weights[stratum.names[0]] >= WORTHWHILE_ROWS):
            continue
        layout, recursive = _best_layout(stratum), [rule for rule in stratum.rules if stratum.recursive_positions(rule)]
        packed = [rule for rule in recursive if _carrier(rule, layout)]
        is_linear = all(len(stratum.recursive_positions(rule)) == 1 for rule in recursive)
        # A CTE keeps only the last state of a word, which gives its bits no ranks.
        if not packed or (context.ranked and is_linear) or not (origins := _origins(stratum, layout, draft)):
            continue
        # Unpacking in every round repays only dense words, and each further column makes them sparser.
        has_pairs = any(len(draft.relations[name].columns) <= 2 for name in layout)
        pays = len(packed) == len(recursive) if is_linear else has_pairs and 3 * len(packed) >= len(recursive)
        reason = f"{len(packed)} of {len(recursive)} recursive rules only hand a column on, so it is held as bits"
        if context.choose("pack", stratum.names[0], reason, pays and _has_many(origins, draft, context)):
            _Packer(draft, stratum, layout, origins).run()
            context.decoders.update(layout)
    return draft.finish()


def _carrier(rule: Rule, layout: Layout) -> Atom | None:
    """The atom that hands the head its packed column, if the rule does nothing else with that."""
    if rule.head.relation not in layout:
        return None
    var = rule.head.args[layout[rule.head.relation]]
    carriers = (it for it in positive_atoms(rule.body) if it.relation in layout and it.args[layout[it.relation]] == var)
    return next(carriers, None) if isinstance(var, Var) and occurrences(rule).count(var) == 2 else None


def _handed_on(rule: Rule, stratum: Stratum) -> Iterator[tuple[Place, Place]]:
    """Each column of the head whose value comes from a recursive atom and is not otherwise used, with its source."""
    uses = Counter(occurrences(rule))
    for atom in (atom for atom in positive_atoms(rule.body) if atom.relation in stratum.names):
        for position, var in enumerate(rule.head.args):
            if isinstance(var, Var) and uses[var] == 2 and var in atom.args and not var.type.nullable:
                yield (rule.head.relation, position), (atom.relation, atom.args.index(var))


def _best_layout(stratum: Stratum) -> Layout:
    """The layout in which most joins are packed."""
    links = [(rule, list(_handed_on(rule, stratum))) for rule in stratum.rules]
    choices: dict[str, set[int]] = defaultdict(set)
    for name, position in (place for _, its in links for link in its for place in link):
        choices[name].add(position)
    if prod(map(len, choices.values())) > MOST_LAYOUTS:
        return {}
    layouts = (dict(zip(choices, chosen, strict=True)) for chosen in product(*map(sorted, choices.values())))
    trimmed = (_without_idlers(layout, links) for layout in layouts)
    return max(trimmed, key=lambda layout: len(_packed_joins(layout, links)))


def _packed_joins(layout: Layout, links: Links) -> list[tuple[str, str]]:
    """The head and the carrier of each packed rule that does more than copy."""
    places = set(layout.items())
    joins = (its for rule, its in links if len(rule.body) > 1)
    met = (next((link for link in its if places.issuperset(link)), None) for its in joins)
    return [(link[0][0], link[1][0]) for link in met if link]


def _without_idlers(layout: Layout, links: Links) -> Layout:
    """A relation gains if a join gives it bits, unless they are only unpacked again for one further join."""
    joins = _packed_joins(layout, links)
    gainers = {head for head, _ in joins}
    carriers = {carrier for _, carrier in joins}
    kept = {name: n for name, n in layout.items() if name in gainers and (name in carriers or not _is_step(name))}
    return layout if kept == layout else _without_idlers(kept, links)


def _is_step(name: str) -> bool:
    return not roles_of(name) <= {Role.CODED}


def _origins(stratum: Stratum, layout: Layout, draft: Draft) -> list[Rule] | None:
    """Rules with one column that give every value of the packed columns, if those are known before the recursion."""
    if len({draft.relations[name].columns[position].type for name, position in layout.items()}) > 1:
        return None
    seen, pending, origins = set(layout.items()), list(layout.items()), []
    while pending:
        name, position = pending.pop()
        if name not in stratum.names:
            origins.append(copy_column(draft.relations[name], position))
            continue
        for rule in draft.relations[name].rules:
            term, is_recursive = rule.head.args[position], bool(stratum.recursive_positions(rule))
            places = [(atom.relation, atom.args.index(term)) for atom in positive_atoms(rule.body) if term in atom.args]
            if isinstance(term, Const) or not is_recursive:
                origins.append(Rule(Atom("", (term,)), () if isinstance(term, Const) else rule.body))
            elif not places:
                return None
            elif (place := min(places, key=lambda it: (it not in seen, it[0] in stratum.names))) not in seen:
                seen.add(place)
                pending.append(place)
    return origins


def _has_many(origins: list[Rule], draft: Draft, context: Context) -> bool:
    """Bits pay only for many values. A derived relation or a range is taken to have them."""

    def is_few(term: Term, body: Body) -> bool:
        holders = [draft.relations[atom.relation] for atom in positive_atoms(body) if term in atom.args]
        return not body or any(it.is_base and context.statistics.rows(it.name) < FEWEST_VALUES for it in holders)

    return not all(is_few(rule.head.args[0], rule.body) for rule in origins)


class _Packer:
    def __init__(self, draft: Draft, stratum: Stratum, layout: Layout, origins: list[Rule]) -> None:
        self.draft, self.stratum, self.layout = draft, stratum, layout
        self.owner = stratum.names[0]
        self.twins: dict[str, str] = {}
        self.ids = self.number(origins)
        # A word is unpacked by bytes: each of its eight, looked up in a table of the bits that a byte has set.
        self.bytes = self.table("bytes", [8])
        self.bits = self.table("bits", [256, 8], "#has_bit")

    def table(self, purpose: str, sizes: list[int], condition: str = "") -> str:
        row, body = [fresh("N", types.INT32) for _ in sizes], list[Literal]()
        for var, size in zip(row, sizes, strict=True):
            values = call("..", Const(0, types.INT), Const(size - 1, types.INT))
            body += [Bind(wide := fresh("N", types.INT), values, each=True), Bind(var, internal_call("#narrow", wide))]
        body += [Test(internal_call(condition, *row))] if condition else []
        return self.draft.define(self.owner, purpose, row, tuple(body), Origin()).relation

    def number(self, origins: list[Rule]) -> str:
        """Values that start at the same place tend to travel together, so they get neighbouring ids."""
        starts = [
            rule for rule in self.stratum.rules if rule.head.relation in self.layout and not _carrier(rule, self.layout)
        ]
        (relation, *others) = self.stratum.relations
        if others or len(relation.columns) == 1 or not starts or any(map(self.stratum.recursive_positions, starts)):
            return number_values(self.draft, pool_values(self.draft, self.owner, origins), [0])
        name, packed = self.draft.name(self.owner, "values"), self.layout[relation.name]
        where = next(position for position in relation.keys if position != packed)
        heads = (
            (it.head.args[packed], Aggregate("min", (it.head.args[where],), type=relation.columns[where].type))
            for it in starts
        )
        self.draft.put(
            relation_of(*(Rule(Atom(name, head), it.body, it.origin) for head, it in zip(heads, starts, strict=True)))
        )
        return number_values(self.draft, self.draft.relations[name], [1, 0])

    def run(self) -> None:
        for relation in (relation for relation in self.stratum.relations if relation.name in self.layout):
            self.twins[relation.name] = twin = self.draft.name(relation.name, Role.PACKED)
            columns = [*relation.columns, Column("#bits", types.BITS)]
            columns[self.layout[relation.name]] = Column(invent("", Role.PACKED, "word"), types.INT32)
            self.draft.put(Relation(twin, tuple(columns), span=relation.span))
            unpack = Rule(row := relation.atom(), self.unpacked(row), Origin(relation.span))
            self.draft.put(replace(relation, rules=(unpack,), repeats="keep"))
        for relation in self.stratum.relations:
            target = self.draft.relations[self.twins.get(relation.name, relation.name)]
            self.draft.put(target.with_rules(map(self.rule, relation.rules)))

    def packed(self, atom: Atom, word: Var, bits: Term) -> Atom:
        args = [*atom.args, bits]
        args[self.layout[atom.relation]] = word
        return Atom(self.twins[atom.relation], tuple(args), span=atom.span)

    def rule(self, rule: Rule) -> Rule:
        word, bits, id = fresh("Word", types.INT32), fresh("Bits", types.BITS), fresh("Id", types.INT32)
        carrier, body = _carrier(rule, self.layout), list[Literal]()
        # Only a rule that joins two growing relations needs all the rows of one unpacked and stored.
        is_linear = len(self.stratum.recursive_positions(rule)) == 1
        for literal in rule.body:
            if carrier and literal is carrier:
                body.append(self.packed(carrier, word, bits))
            elif isinstance(literal, Atom) and literal.relation in self.layout and is_linear:
                body += self.unpacked(literal)
            else:
                body.append(literal)
        if rule.head.relation not in self.layout:
            return Rule(rule.head, tuple(body), rule.origin)
        if not carrier:
            value = rule.head.args[self.layout[rule.head.relation]]
            listed = fresh("Value", value.type)
            body += [Atom(self.ids, (listed, id)), Test(call("=", listed, value))]
            body += [Bind(word, internal_call("#word", id)), Bind(bits, internal_call("#bit", id))]
        return Rule(
            self.packed(rule.head, word, Aggregate("bit_or", (bits,), type=types.BITS)), tuple(body), rule.origin
        )

    def unpacked(self, atom: Atom) -> Body:
        word, byte, pattern, bit, id = (fresh(name, types.INT32) for name in ("Word", "Byte", "Pattern", "Bit", "Id"))
        bits = fresh("Bits", types.BITS)
        return (
            self.packed(atom, word, bits),
            Atom(self.bytes, (byte,)),
            Atom(self.bits, (pattern, bit)),
            Atom(self.ids, (atom.args[self.layout[atom.relation]], id)),
            Test(call("=", pattern, internal_call("#byte", bits, byte))),
            Test(call("=", id, internal_call("#member", word, byte, bit))),
        )
