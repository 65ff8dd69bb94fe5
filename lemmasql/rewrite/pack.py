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

A finished relation that only restricts the column is packed as a mask, and its bits are kept or, under `not`, cleared.
A later stratum that only hands the column on stays packed. layouts.py chooses the columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Relation, relation_of
from lemmasql.analysis.strata import Stratum
from lemmasql.analysis.terms import call
from lemmasql.rewrite.context import WORTHWHILE_ROWS, Packing, PassContext
from lemmasql.rewrite.domains import copy_column, number_values, pool_values
from lemmasql.rewrite.editor import Editor
from lemmasql.rewrite.layouts import Layout, best_layout, links_of, mask_keys, only_filters
from lemmasql.syntax import types
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Column, Const, Literal, Not, Origin, Rule, Term, Test, Var
from lemmasql.syntax.walk import bound_variables, fresh, ordered_variables, positive_atoms, substitute, variables

FEWEST_VALUES = 16
FEWEST_WORD_WISE = 1 / 3  # of the recursive rules
DENSE = 4  # rows to a word
MOST_LOOPED_VARIANTS = 12
SECONDS_TO_PLAN = 0.004  # one variant in a loop
BYTES, BITS = invent("", label="bytes"), invent("", label="bits")


def pack_carried_columns(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """Pack a column of each recursion that carries one with many values.

    >>> preview(pack_carried_columns, "edge(1, 2). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).")
    path(X, Y) :- path#packed(Word, Y, Bits), #bytes(Byte), #bits(Pattern, Bit), path#values#ids(X, Id),
        Pattern = #byte(Bits, Byte), Id = #member(Word, Byte, Bit).
    path#values(X, min(Y)) :- edge(X, Y).
    path#values#ranks(X, rank { Min_y, X }) :- path#values(X, Min_y).
    path#values#ids(X, Id) :- path#values#ranks(X, Value), Id = #narrow(Value).
    #bytes(N) :- N2 in 0 .. 7, N = #narrow(N2).
    #bits(N, N2) :- N3 in 0 .. 255, N = #narrow(N3), N4 in 0 .. 7, N2 = #narrow(N4), #has_bit(N, N2).
    path#packed(Word, Y, bit_or(Bits)) :- edge(X, Y), path#values#ids(Value, Id), Value = X, Word = #word(Id),
        Bits = #bit(Id).
    path#packed(Word, Z, bit_or(Bits)) :- path#packed(Word, Y, Bits), edge(Y, Z).
    """
    if (
        any(relation.folds or relation.is_ranked for relation in stratum.relations)
        or context.forced.get("pack") is False
    ):
        return
    if not stratum.is_recursive:
        _stay_packed(stratum, editor, context)
        return
    if not context.forced.get("pack", context.weight(stratum) >= WORTHWHILE_ROWS):
        return
    layout, names = best_layout(stratum), set(stratum.names)
    recursive = [rule for rule in stratum.rules if stratum.recursive_positions(rule)]
    packed = [rule for rule in recursive if any(link.fits(layout) for link in links_of(rule, names))]
    # A CTE keeps only the last state of a word, so it cannot give each bit the level at which it was set.
    if not packed or (context.levelled and not suits_a_loop(stratum, context)):
        return
    if not (sources := _value_sources(stratum, layout, editor)):
        return
    reason = f"{len(packed)} of {len(recursive)} recursive rules only hand a column on, so it is held as bits"
    pays = _pays(stratum, layout, len(packed) / len(recursive), context) and _has_many(sources, context)
    if context.choose("pack", stratum.names[0], reason, pays):
        ids = _number(stratum, layout, sources, editor, context)
        context.held.on_demand.update(editor.changed)
        context.held.inlined.update(editor.changed.keys() - {ids})
        _Packer(stratum, layout, ids, editor, context).run()


def _pays(stratum: Stratum, layout: Layout, share: float, context: PassContext) -> bool:
    """`share` says how many of the recursive rules work word-wise. The others unpack, which only dense words repay.

    Density is known only once a recursion is well under way. Until then, we count on it only for a few rules on pairs.
    """
    if stratum.is_linear or share < FEWEST_WORD_WISE:
        return share == 1
    if context.stop and (so_far := context.stop.so_far):
        rows = {name: context.statistics.rows(so_far[name]) for name in layout}
        words = sum(size / context.stop.density(so_far[name], layout[name]) for name, size in rows.items() if size)
        return sum(rows.values()) > DENSE * words
    return suits_a_loop(stratum, context) and all(len(relation.columns) <= 2 for relation in stratum.relations)


def suits_a_loop(stratum: Stratum, context: PassContext) -> bool:
    """Whether it is non-linear, and planning its rules again in every round costs little beside the round's work."""
    variants = sum(len(stratum.recursive_positions(rule)) for rule in stratum.rules)
    if context.stop and not stratum.is_linear:
        return context.stop.seconds_per_round >= variants * SECONDS_TO_PLAN
    return not stratum.is_linear and variants <= MOST_LOOPED_VARIANTS


def _stay_packed(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """Pack a relation that does not recurse, if each of its rules only hands on a column that is packed already."""
    (relation,), packed = stratum.relations, context.held.packed
    read = {name: packed[name] for name in stratum.reads if name in packed}
    if context.levelled or len({packing.ids for packing in read.values()}) != 1:
        return
    for position in relation.keys:
        layout = {name: packing.position for name, packing in read.items()} | {relation.name: position}
        if all(_hands_on(rule, layout, set(read)) for rule in relation.rules):
            context.choose("pack", relation.name, "it only hands on a column that is held as bits")
            _Packer(stratum, layout, next(iter(read.values())).ids, editor, context).run()
            return


def _hands_on(rule: Rule, layout: Layout, packed: set[str]) -> bool:
    """Staying packed saves only one unpacking, which is not worth any risk of a larger join."""
    var = rule.head.args[layout[rule.head.relation]]
    is_word_wise = any(link.fits(layout) for link in links_of(rule, packed))
    return is_word_wise and isinstance(var, Var) and only_filters(var, rule, packed)


def _value_sources(stratum: Stratum, layout: Layout, editor: Editor) -> list[Rule] | None:
    """Rules with one column that give every value of the packed columns, if those are known before the recursion."""
    if len({editor.relations[name].columns[position].type for name, position in layout.items()}) > 1:
        return None
    if any(editor.relations[name].columns[position].type.nullable for name, position in layout.items()):
        return None
    seen, pending, sources = set(layout.items()), list(layout.items()), []
    while pending:
        name, position = pending.pop()
        if name not in stratum.members:
            sources.append(copy_column(editor.relations[name], position))
            continue
        for rule in editor.relations[name].rules:
            term, is_recursive = rule.head.args[position], bool(stratum.recursive_positions(rule))
            places = [(atom.relation, atom.args.index(term)) for atom in positive_atoms(rule.body) if term in atom.args]
            if isinstance(term, Const) or not is_recursive:
                sources.append(Rule(Atom("", (term,)), () if isinstance(term, Const) else rule.body))
            elif not places:
                return None
            elif (place := min(places, key=lambda at: (at not in seen, at[0] in stratum.members))) not in seen:
                seen.add(place)
                pending.append(place)
    return sources


def _has_many(sources: list[Rule], context: PassContext) -> bool:
    """Bits pay only for many values. A range is taken to have them."""

    def is_few(term: Term, body: Body) -> bool:
        holders = [atom.relation for atom in positive_atoms(body) if term in atom.args]
        return not body or any(context.statistics.rows(name) < FEWEST_VALUES for name in holders)

    return not all(is_few(rule.head.args[0], rule.body) for rule in sources)


def _number(stratum: Stratum, layout: Layout, sources: list[Rule], editor: Editor, context: PassContext) -> str:
    """Add the ids. In a recursion of one relation, values are ordered by the other column that they start with."""
    (relation, *others) = stratum.relations
    if context.stop and context.stop.so_far:  # Many of the values may never turn up, so those that have go first.
        seen = [copy_column(editor.relations[context.stop.so_far[name]], n) for name, n in layout.items()]
        ranked = [(rule, Const(place, types.INT)) for place, rules in enumerate((seen, sources)) for rule in rules]
        return _in_order(ranked, relation.name, editor)
    starts = [rule for rule in relation.rules if not any(link.fits(layout) for link in links_of(rule, {relation.name}))]
    if others or len(relation.columns) == 1 or not starts or any(map(stratum.recursive_positions, starts)):
        return number_values(editor, pool_values(editor, relation.name, sources), [0])
    packed = layout[relation.name]
    where = next(position for position in relation.keys if position != packed)
    values = (replace(start, head=Atom("", (start.head.args[packed],))) for start in starts)
    return _in_order(
        list(zip(values, (start.head.args[where] for start in starts), strict=True)), relation.name, editor
    )


def _in_order(sources: Sequence[tuple[Rule, Term]], owner: str, editor: Editor) -> str:
    """Number the values that the rules give, by the least of the terms that go with them."""
    name = editor.new_name(owner, "values")
    heads = (Atom(name, (*rule.head.args, Aggregate("min", (key,), type=key.type))) for rule, key in sources)
    editor.put(relation_of(*(replace(rule, head=head) for head, (rule, _) in zip(heads, sources, strict=True))))
    return number_values(editor, editor.relations[name], [1, 0])


def _small_table(name: str, sizes: list[int], condition: str = "") -> Relation:
    """A relation of all the combinations of numbers below the `sizes` that meet the condition."""
    row, body = [fresh("N", types.INT32) for _ in sizes], list[Literal]()
    for var, size in zip(row, sizes, strict=True):
        values = call("..", Const(0, types.INT), Const(size - 1, types.INT))
        body += [Bind(wide := fresh("N", types.INT), values, each=True), Bind(var, internal_call("#narrow", wide))]
    body += [Test(internal_call(condition, *row))] if condition else []
    return replace(relation_of(Rule(Atom(name, tuple(row)), tuple(body))), repeats="keep")


class _Packer:
    def __init__(self, stratum: Stratum, layout: Layout, ids: str, editor: Editor, context: PassContext) -> None:
        self.stratum, self.layout, self.ids, self.editor, self.held = stratum, layout, ids, editor, context.held
        self.is_looped = suits_a_loop(stratum, context)
        self.masks: dict[tuple[object, ...], str] = {}

    def run(self) -> None:
        if BYTES not in self.editor.relations:
            self.editor.put(_small_table(BYTES, [8]), _small_table(BITS, [256, 8], "#has_bit"))
            self.held.on_demand |= {BYTES, BITS}
        for relation in (relation for relation in self.stratum.relations if relation.name in self.layout):
            twin, position = self.editor.new_name(relation.name, Role.PACKED), self.layout[relation.name]
            self.held.packed[relation.name] = Packing(twin, position, self.ids)
            columns = [*relation.columns, Column("#bits", types.BITS)]
            columns[position] = Column(invent("", Role.PACKED, "word"), types.INT32)
            self.editor.put(Relation(twin, tuple(columns), span=relation.span))
            unpack = Rule(row := relation.atom(), self.unpacked(row), Origin(relation.span))
            self.editor.put(replace(relation, rules=(unpack,), repeats="keep"))
            self.held.decode_on_demand(relation.name)
        for relation in self.stratum.relations:
            name = self.held.packed[relation.name].name if relation.name in self.layout else relation.name
            self.editor.put(self.editor.relations[name].with_rules(map(self.rule, relation.rules)))

    def packed(self, atom: Atom, word: Var, bits: Term) -> Atom:
        args = [*atom.args, bits]
        args[self.layout[atom.relation]] = word
        return Atom(self.held.packed[atom.relation].name, tuple(args), span=atom.span)

    def rule(self, rule: Rule) -> Rule:
        word, bits = fresh("Word", types.INT32), fresh("Bits", types.BITS)
        value = rule.head.args[self.layout[rule.head.relation]] if rule.head.relation in self.layout else None
        names = {*self.stratum.names, *self.layout}
        if isinstance(value, Var) and any(link.fits(self.layout) for link in links_of(rule, names)):
            body = self.word_wise(rule, value, word, bits)
        else:
            body = [part for literal in rule.body for part in self.read(literal, rule)]
            body += self.one_bit(value, word, bits) if value else []
        head = self.packed(rule.head, word, Aggregate("bit_or", (bits,), type=types.BITS)) if value else rule.head
        return Rule(head, tuple(body), rule.origin)

    def one_bit(self, value: Term, word: Var, bits: Var) -> list[Literal]:
        listed, id = fresh("Value", value.type), fresh("Id", types.INT32)
        lookup: list[Literal] = [Atom(self.ids, (listed, id)), Test(call("=", listed, value))]
        return [*lookup, Bind(word, internal_call("#word", id)), Bind(bits, internal_call("#bit", id))]

    def read(self, literal: Literal, rule: Rule) -> Body:
        """An atom is unpacked as it is read. In a loop, that would be repeated for the old rows in every round."""
        if not isinstance(literal, Atom) or literal.relation not in self.layout:
            return (literal,)
        is_stored = self.is_looped and len(self.stratum.recursive_positions(rule)) > 1
        return (literal,) if is_stored else self.unpacked(literal)

    def word_wise(self, rule: Rule, var: Var, word: Var, result: Var) -> list[Literal]:
        """The body, with the bits that every atom of the variable has, and no negated one."""
        body, kept, cleared = list[Literal](), list[Var](), list[Var]()
        for literal in rule.body:
            if var not in variables(literal):
                body += self.read(literal, rule)
            elif isinstance(literal, Atom):
                kept.append(bits := fresh("Bits", types.BITS))
                is_carrier = self.layout.get(literal.relation) == literal.args.index(var)
                body.append(
                    self.packed(literal, word, bits) if is_carrier else self.mask(literal, var, rule, word, bits)
                )
            elif isinstance(literal, Not) and isinstance(negated := literal.body[0], Atom):
                mask = self.mask(negated, var, rule, word, bits := fresh("Bits", types.BITS))
                cleared.append(fresh("Cleared", types.BITS))
                # There is one row at most. The lookup is a sum only so that a missing row gives no bits.
                body.append(Bind(cleared[-1], Aggregate("sum", (bits,), ((mask,),), types.BITS)))
        term: Term = kept[0]
        for function, others in (("#both", kept[1:]), ("#without", cleared)):
            for other in others:
                term = internal_call(function, term, other)
        if term == kept[0]:
            return list(substitute(tuple(body), {kept[0]: result}))
        return [*body, Bind(result, term), Test(internal_call("#any_bit", result))]

    def mask(self, atom: Atom, var: Var, rule: Rule, word: Var, bits: Var) -> Atom:
        """The atom that reads a finished relation as bits. It keeps only the columns that the rule binds and needs."""
        keys = mask_keys(atom, var, rule).intersection(bound_variables(rule.body))
        others = [other for other in ordered_variables(atom) if other in keys]
        shape = (atom.relation, *(atom.args.index(arg) if isinstance(arg, Var) else arg for arg in atom.args))
        shape = (*shape, *map(atom.args.index, (var, *others)))
        if shape not in self.masks:
            head: list[Term] = [*others, word, Aggregate("bit_or", (bits,), type=types.BITS)]
            body = (atom, *self.one_bit(var, word, bits))
            self.masks[shape] = self.editor.define(self.stratum.names[0], "mask", head, body, Origin()).relation
        return Atom(self.masks[shape], (*others, word, bits))

    def unpacked(self, atom: Atom) -> Body:
        word, byte, pattern, bit, id = (fresh(name, types.INT32) for name in ("Word", "Byte", "Pattern", "Bit", "Id"))
        bits = fresh("Bits", types.BITS)
        return (
            self.packed(atom, word, bits),
            Atom(BYTES, (byte,)),
            Atom(BITS, (pattern, bit)),
            Atom(self.ids, (atom.args[self.layout[atom.relation]], id)),
            Test(call("=", pattern, internal_call("#byte", bits, byte))),
            Test(call("=", id, internal_call("#member", word, byte, bit))),
        )
