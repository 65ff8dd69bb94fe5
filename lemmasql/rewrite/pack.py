"""Packing: holds a carried column as bits, 64 values to a word, so that one joined row moves up to 64 facts.

In `path(X, Z) :- path(X, Y), edge(Y, Z)`, the rule never looks at X: whatever reaches Y also reaches Z. So all the X of
one Y can travel together, as a set.

1. Each value that the column can take gets a dense id. Value number N is bit `N mod 64` of word `N div 64`.
2. The relation gets a twin, `#packed`, with the word's number in place of the column, and the bits in a last column.
3. A rule that only carries the column copies word and bits from its carrier, the atom that gives it the column. Any
   other rule looks up its value's id, and sets that one bit. The head merges the bits of a word with `bit_or`.
4. The relation itself unpacks its twin for other readers. It cuts each word into eight bytes, and looks each byte up in
   a small table of the bits that it has set.

Say a, b and c have the ids 1, 2 and 3, and each has an edge to y. Their three facts are one row: (word 0, y, 0b1110).
Joining that with `edge(y, z)` gives (0, z, 0b1110), which is three more facts for the work of one. The recursion ends
when no word gains a bit. Packing pays where words are dense, so values that start together get neighbouring ids.

A layout says which column of each relation in a stratum is packed. The one that packs the most joins is taken.
"""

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
from lemmasql.rewrite.context import WORTHWHILE_ROWS, PassContext
from lemmasql.rewrite.domains import Place, copy_column, number_values, pool_values
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax import types
from lemmasql.syntax.names import Role, invent, roles_of
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Column, Const, Literal, Origin, Rule, Term, Test, Var
from lemmasql.syntax.walk import fresh, occurrences, positive_atoms

MOST_LAYOUTS = 5_000
FEWEST_VALUES = 16
Links = list[list[tuple[Place, Place]]]  # For each rule, the columns of its head that it carries, with their sources.
Layout = Mapping[str, int]  # The packed column of each relation that has one.


def pack_carried_columns(logic: Logic, context: PassContext) -> Logic:
    """Pack a column of each recursion that carries one with many values.

    >>> preview(pack_carried_columns, "edge(1, 2). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).")
    path(X, Y) :- path#packed(Word, Y, Bits), path#bytes(Byte), path#bits(Pattern, Bit), path#values#ids(X, Id),
        Pattern = #byte(Bits, Byte), Id = #member(Word, Byte, Bit).
    path#values(X, min(Y)) :- edge(X, Y).
    path#values#ranks(X, rank { Min_y, X }) :- path#values(X, Min_y).
    path#values#ids(X, Id) :- path#values#ranks(X, Value), Id = #narrow(Value).
    path#bytes(N) :- N2 in 0 .. 7, N = #narrow(N2).
    path#bits(N, N2) :- N3 in 0 .. 255, N = #narrow(N3), N4 in 0 .. 7, N2 = #narrow(N4), #has_bit(N, N2).
    path#packed(Word, Y, bit_or(Bits)) :- edge(X, Y), path#values#ids(Value, Id), Value = X, Word = #word(Id),
        Bits = #bit(Id).
    path#packed(Word, Z, bit_or(Bits)) :- path#packed(Word, Y, Bits), edge(Y, Z).
    """
    editor, weights = Editor(logic), context.weights(logic)
    for stratum in editor.strata():
        if not stratum.is_recursive or any(relation.folds for relation in stratum.relations):
            continue
        if not context.forced.get("pack", weights[stratum.names[0]] >= WORTHWHILE_ROWS):
            continue
        layout, recursive = _best_layout(stratum), [rule for rule in stratum.rules if stratum.recursive_positions(rule)]
        packed = [rule for rule in recursive if _carrier(rule, layout)]
        is_linear = all(len(stratum.recursive_positions(rule)) == 1 for rule in recursive)
        # A CTE keeps only the last state of a word, so it cannot give each bit the level at which it was set.
        if not packed or (context.levelled and is_linear) or not (sources := _value_sources(stratum, layout, editor)):
            continue
        # A non-linear recursion unpacks in every round. Only dense words repay that, and more columns mean sparser.
        has_pairs = any(len(editor.relations[name].columns) <= 2 for name in layout)
        pays = len(packed) == len(recursive) if is_linear else has_pairs and 3 * len(packed) >= len(recursive)
        reason = f"{len(packed)} of {len(recursive)} recursive rules only hand a column on, so it is held as bits"
        if context.choose("pack", stratum.names[0], reason, pays and _has_many(sources, editor, context)):
            _Packer(editor, stratum, layout, sources).run()
            context.decoders.update(layout)
    return editor.finish()


def _carrier(rule: Rule, layout: Layout) -> Atom | None:
    """The atom that gives the head its packed column, if the rule does nothing else with that value."""
    if rule.head.relation not in layout:
        return None
    var = rule.head.args[layout[rule.head.relation]]
    packed = (atom for atom in positive_atoms(rule.body) if atom.relation in layout)
    carriers = (atom for atom in packed if atom.args[layout[atom.relation]] == var)
    return next(carriers, None) if isinstance(var, Var) and occurrences(rule).count(var) == 2 else None


def _carried(rule: Rule, stratum: Stratum) -> Iterator[tuple[Place, Place]]:
    """Each column of the head whose value comes from a recursive atom and is not otherwise used, with its source."""
    uses = Counter(occurrences(rule))
    for atom in (atom for atom in positive_atoms(rule.body) if atom.relation in stratum.names):
        for position, var in enumerate(rule.head.args):
            if isinstance(var, Var) and uses[var] == 2 and var in atom.args and not var.type.nullable:
                yield (rule.head.relation, position), (atom.relation, atom.args.index(var))


def _best_layout(stratum: Stratum) -> Layout:
    """The layout in which most joins are packed."""
    choices: dict[str, set[int]] = defaultdict(set)
    for name, position in (place for rule in stratum.rules for link in _carried(rule, stratum) for place in link):
        choices[name].add(position)
    if prod(map(len, choices.values())) > MOST_LAYOUTS:
        return {}
    joins = [list(_carried(rule, stratum)) for rule in stratum.rules if len(rule.body) > 1]
    layouts = (dict(zip(choices, chosen, strict=True)) for chosen in product(*map(sorted, choices.values())))
    trimmed = (_only_gainers(layout, joins) for layout in layouts)
    return max(trimmed, key=lambda layout: len(_packed_joins(layout, joins)))


def _packed_joins(layout: Layout, joins: Links) -> list[tuple[str, str]]:
    """The relations of the head and of the carrier, for each join that the layout packs."""
    places = set(layout.items())
    packed = (next(filter(places.issuperset, links), None) for links in joins)
    return [(head, carrier) for (head, _), (carrier, _) in filter(None, packed)]


def _only_gainers(layout: Layout, joins: Links) -> Layout:
    """A relation gains if a packed join derives it. An intermediate result must also pass its bits on to gain."""
    packed = _packed_joins(layout, joins)
    heads, carriers = {head for head, _ in packed}, {carrier for _, carrier in packed}
    gainers = {name for name in heads if name in carriers or roles_of(name) <= {Role.CODED}}
    kept = {name: position for name, position in layout.items() if name in gainers}
    return layout if kept == layout else _only_gainers(kept, joins)


def _value_sources(stratum: Stratum, layout: Layout, editor: Editor) -> list[Rule] | None:
    """Rules with one column that give every value of the packed columns, if those are known before the recursion."""
    if len({editor.relations[name].columns[position].type for name, position in layout.items()}) > 1:
        return None
    seen, pending, sources = set(layout.items()), list(layout.items()), []
    while pending:
        name, position = pending.pop()
        if name not in stratum.names:
            sources.append(copy_column(editor.relations[name], position))
            continue
        for rule in editor.relations[name].rules:
            term, is_recursive = rule.head.args[position], bool(stratum.recursive_positions(rule))
            places = [(atom.relation, atom.args.index(term)) for atom in positive_atoms(rule.body) if term in atom.args]
            if isinstance(term, Const) or not is_recursive:
                sources.append(Rule(Atom("", (term,)), () if isinstance(term, Const) else rule.body))
            elif not places:
                return None
            elif (place := min(places, key=lambda at: (at not in seen, at[0] in stratum.names))) not in seen:
                seen.add(place)
                pending.append(place)
    return sources


def _has_many(sources: list[Rule], editor: Editor, context: PassContext) -> bool:
    """Bits pay only for many values. A derived relation or a range is taken to have them."""

    def is_few(term: Term, body: Body) -> bool:
        holders = [atom.relation for atom in positive_atoms(body) if term in atom.args]
        sizes = (context.statistics.rows(name) for name in holders if editor.relations[name].is_base)
        return not body or any(size < FEWEST_VALUES for size in sizes)

    return not all(is_few(rule.head.args[0], rule.body) for rule in sources)


class _Packer:
    def __init__(self, editor: Editor, stratum: Stratum, layout: Layout, sources: list[Rule]) -> None:
        self.editor, self.stratum, self.layout = editor, stratum, layout
        self.owner = stratum.names[0]
        self.twins: dict[str, str] = {}
        self.ids = self.number(sources)
        self.bytes = self.table("bytes", [8])
        self.bits = self.table("bits", [256, 8], "#has_bit")

    def table(self, purpose: str, sizes: list[int], condition: str = "") -> str:
        """Add a relation of all the combinations of numbers below the `sizes` that meet the condition."""
        row, body = [fresh("N", types.INT32) for _ in sizes], list[Literal]()
        for var, size in zip(row, sizes, strict=True):
            values = call("..", Const(0, types.INT), Const(size - 1, types.INT))
            body += [Bind(wide := fresh("N", types.INT), values, each=True), Bind(var, internal_call("#narrow", wide))]
        body += [Test(internal_call(condition, *row))] if condition else []
        return self.editor.define(self.owner, purpose, row, tuple(body), Origin()).relation

    def number(self, sources: list[Rule]) -> str:
        """Add the ids. In a recursion of one relation, values are ordered by the other column that they start with."""
        (relation, *others) = self.stratum.relations
        starts = [rule for rule in relation.rules if not _carrier(rule, self.layout)]
        if others or len(relation.columns) == 1 or not starts or any(map(self.stratum.recursive_positions, starts)):
            return number_values(self.editor, pool_values(self.editor, self.owner, sources), [0])
        name, packed = self.editor.new_name(self.owner, "values"), self.layout[relation.name]
        where = next(position for position in relation.keys if position != packed)
        rules = []
        for start in starts:
            first = Aggregate("min", (start.head.args[where],), type=relation.columns[where].type)
            rules.append(Rule(Atom(name, (start.head.args[packed], first)), start.body, start.origin))
        self.editor.put(relation_of(*rules))
        return number_values(self.editor, self.editor.relations[name], [1, 0])

    def run(self) -> None:
        for relation in (relation for relation in self.stratum.relations if relation.name in self.layout):
            self.twins[relation.name] = twin = self.editor.new_name(relation.name, Role.PACKED)
            columns = [*relation.columns, Column("#bits", types.BITS)]
            columns[self.layout[relation.name]] = Column(invent("", Role.PACKED, "word"), types.INT32)
            self.editor.put(Relation(twin, tuple(columns), span=relation.span))
            unpack = Rule(row := relation.atom(), self.unpacked(row), Origin(relation.span))
            self.editor.put(replace(relation, rules=(unpack,), repeats="keep"))
        for relation in self.stratum.relations:
            target = self.editor.relations[self.twins.get(relation.name, relation.name)]
            self.editor.put(target.with_rules(map(self.rule, relation.rules)))

    def packed(self, atom: Atom, word: Var, bits: Term) -> Atom:
        args = [*atom.args, bits]
        args[self.layout[atom.relation]] = word
        return Atom(self.twins[atom.relation], tuple(args), span=atom.span)

    def rule(self, rule: Rule) -> Rule:
        word, bits, id = fresh("Word", types.INT32), fresh("Bits", types.BITS), fresh("Id", types.INT32)
        carrier, body = _carrier(rule, self.layout), list[Literal]()
        # A linear rule unpacks what it reads on the fly. A non-linear one reads the stored, unpacked relation.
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
        head = self.packed(rule.head, word, Aggregate("bit_or", (bits,), type=types.BITS))
        return Rule(head, tuple(body), rule.origin)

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
