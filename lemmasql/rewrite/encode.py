"""Runs heavy joins on 32-bit codes: text is interned, and whole numbers that fit are narrowed.

A recursion hashes and compares each value many times, and a small number is much cheaper for that than a text. So:

1. Columns that rules join or copy between form a domain (domains.py). Only a domain for which no rule computes new
   values is encoded, because its dictionary must be complete before the recursion starts.
2. The dictionary, `#ids`, numbers the domain's values in their order. So `<` on codes agrees with `<` on values.
3. Each relation with an encoded column gets a twin, `#coded`. The twin of an input looks its values up. The rules of a
   derived relation move to its twin, and the relation itself only decodes the twin for its readers.

From `edge(bo, cy). edge(ann, bo).` the dictionary is ann 1, bo 2, cy 3, and `edge#coded` holds (2, 3) and (1, 2). The
recursion adds (1, 3) to `path#coded` without touching any text, and that row is decoded to `path(ann, cy)` at the end.
A rule that needs the value itself, as for `upper(X)`, decodes that one variable. Narrowing is the same with a cast in
place of the dictionary.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lemmasql.analysis.functions import COMPARISONS
from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import WORTHWHILE_ROWS, PassContext
from lemmasql.rewrite.domains import Domain, Place, copy_column, find_domains, number_values, pool_values
from lemmasql.rewrite.editor import Editor
from lemmasql.rewrite.triangles import find_triangle
from lemmasql.syntax import types
from lemmasql.syntax.names import Role
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Not, Origin, Rule, Term, Var
from lemmasql.syntax.types import Scalar
from lemmasql.syntax.walk import Node, atoms, bound_variables, fresh, map_children, variables

FEWEST_ROWS = 10 * WORTHWHILE_ROWS
HEAVIER = 4  # A reader with over this many times a recursion's input is not worth encoding along with it.


class Code(NamedTuple):
    """How a domain is held. Codes keep the order of values. Without a `dictionary`, the code is the value, narrowed."""

    dictionary: str
    domain: int  # Tells domains apart, since only codes of the same one can be compared.

    def link(self, code: Var, value: Term, encoding: bool) -> Literal:
        """The literal that finds the code from the value if `encoding`, and otherwise the value from the code."""
        if self.dictionary:
            return Atom(self.dictionary, (value, code))
        if encoding or not isinstance(value, Var):
            return Bind(code, internal_call("#narrow", value))
        return Bind(value, internal_call("#widen", code))


Coded = Mapping[Var, tuple[Var, Code]]  # For a variable of a rule, the variable that holds its code.


def intern_text(logic: Logic, context: PassContext) -> Logic:
    """Encode the text of each heavy stratum, together with the later strata that read it.

    >>> preview(intern_text, "edge(ann, bo). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).")
    path(X, Y) :- path#coded(Code, Code2), path#values#ids(X, Code), path#values#ids(Y, Code2).
    path#values(X) :- edge(X, Y).
    path#values(Y) :- edge(X, Y).
    path#values#ranks(X, rank { X }) :- path#values(X).
    path#values#ids(X, Id) :- path#values#ranks(X, Value), Id = #narrow(Value).
    path#coded(X, Y) :- edge#coded(X, Y).
    path#coded(X, Z) :- path#coded(X, Y), edge#coded(Y, Z).
    edge#coded(Code, Code2) :- edge(X, Y), path#values#ids(X, Code), path#values#ids(Y, Code2).
    """
    editor, weights, done = Editor(logic), context.weights(logic), set[str]()
    heavy = [stratum for stratum in editor.strata() if _is_heavy(stratum, context)]
    for seed in heavy:
        owner = seed.names[0]
        if owner in done or not context.forced.get("intern", weights[owner] >= FEWEST_ROWS):
            continue
        light = {name for name, weight in weights.items() if weight <= HEAVIER * weights[owner]}
        members = _with_readers(seed, editor, light, context)
        codes: dict[Place, Code] = {}
        for domain in _encodable(
            members, [stratum for stratum in heavy if stratum.names[0] in members], "text", editor
        ):
            context.choose("intern", owner, "its text is joined and compared as whole numbers")
            sources = [copy_column(editor.relations[name], n) for name, n in domain.places if name not in members]
            sources += [Rule(Atom("", (constant,)), ()) for constant in domain.constants]
            values = pool_values(editor, owner, sources)
            codes |= dict.fromkeys(domain.places, Code(number_values(editor, values, [0]), len(codes)))
        if codes:
            done |= set(members)
            _Encoder(editor, members, codes, context).run()
    return editor.finish()


def narrow_integers(logic: Logic, context: PassContext) -> Logic:
    """Hold as 32 bits the whole numbers of heavy strata, where the statistics show that they all fit.

    >>> preview(narrow_integers, "edge(1, 2). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).")
    path(X, Y) :- path#coded(Code, Code2), X = #widen(Code), Y = #widen(Code2).
    path#coded(X, Y) :- edge#coded(X, Y).
    path#coded(X, Z) :- path#coded(X, Y), edge#coded(Y, Z).
    edge#coded(Code, Code2) :- edge(X, Y), Code = #narrow(X), Code2 = #narrow(Y).
    """
    editor, weights, heavy, members = Editor(logic), context.weights(logic), list[Stratum](), list[str]()
    for stratum in editor.strata():
        if _is_heavy(stratum, context) and context.forced.get("narrow", weights[stratum.names[0]] >= FEWEST_ROWS):
            heavy.append(stratum)
        if _keeps_no_history(stratum, context):
            members += [relation.name for relation in stratum.relations if not relation.is_base]
    codes: dict[Place, Code] = {}
    for domain in _encodable(members, heavy, "int", editor) if heavy else ():
        sources = [place for place in domain.places if place[0] not in members]
        ranges = [context.statistics.bounds(*place) if logic.relations[place[0]].is_base else None for place in sources]
        extremes = [*(end for known in ranges for end in known or ()), *(term.value for term in domain.constants)]
        if all(ranges) and all(isinstance(value, int) and -(2**31) <= value < 2**31 for value in extremes):
            owner = next(name for name, _ in domain.places if any(name in stratum.names for stratum in heavy))
            context.choose("narrow", owner, "its whole numbers fit in 32 bits")
            codes |= dict.fromkeys(domain.places, Code("", len(codes)))
    if codes:
        _Encoder(editor, members, codes, context).run()
    return editor.finish()


def _keeps_no_history(stratum: Stratum, context: PassContext) -> bool:
    """Levels need the values that a `min` or `max` superseded. A twin would keep those where nothing decodes them."""
    return not (context.levelled and stratum.supersedes)


def _is_heavy(stratum: Stratum, context: PassContext) -> bool:
    """Whether its work can far exceed its input."""
    if stratum.is_recursive:
        return _keeps_no_history(stratum, context) and any(len(relation.columns) > 1 for relation in stratum.relations)
    return any(find_triangle(rule, stratum) for rule in stratum.rules)


def _with_readers(seed: Stratum, editor: Editor, light: set[str], context: PassContext) -> list[str]:
    """The seed's relations, and those of its readers that are to be encoded with it.

    No path between two members may leave the group, because the dictionary needs all of the group's inputs first.
    """
    members, beyond = dict.fromkeys(seed.names), set[str]()
    for stratum in editor.strata():
        if beyond.intersection(stratum.reads):
            beyond.update(stratum.names)
        elif members.keys() & stratum.reads:
            if light.issuperset(stratum.names) and _keeps_no_history(stratum, context):
                members |= dict.fromkeys(stratum.names)
            else:
                beyond.update(stratum.names)
    return list(members)


def _encodable(members: Sequence[str], heavy: Sequence[Stratum], kind: str, editor: Editor) -> Iterator[Domain]:
    wanted = {name for stratum in heavy for name in stratum.names}
    for domain in find_domains(editor.relations[name] for name in members):
        found = {editor.relations[name].columns[position].type for name, position in domain.places}
        has_values = domain.constants or any(name not in members for name, _ in domain.places)
        is_wanted = any(name in wanted for name, _ in domain.places)
        if domain.is_closed and has_values and is_wanted and found == {Scalar(kind)}:
            yield domain


class _Encoder:
    """Each relation with an encoded column gets a twin. A member's rules move to its twin, from which it is decoded."""

    def __init__(
        self, editor: Editor, members: Sequence[str], codes: Mapping[Place, Code], context: PassContext
    ) -> None:
        self.editor, self.members, self.codes, self.context = editor, members, codes, context
        self.twins: dict[str, str] = {}

    def run(self) -> None:
        originals = dict(self.editor.relations)
        for name in dict.fromkeys(name for name, _ in self.codes):
            relation = originals[name]
            self.twins[name] = self.editor.new_name(name, Role.CODED)
            columns = (
                column._replace(type=types.INT32) if (name, n) in self.codes else column
                for n, column in enumerate(relation.columns)
            )
            self.editor.put(Relation(self.twins[name], tuple(columns), repeats=relation.repeats, span=relation.span))
        for name in self.members:
            target = self.editor.relations[self.twins.get(name, name)]
            self.editor.put(target.with_rules(map(self.rule, originals[name].rules)))
        for name, twin in self.twins.items():
            self.convert(originals[name], self.editor.relations[twin], encoding=name not in self.members)

    def convert(self, plain: Relation, twin: Relation, encoding: bool) -> None:
        row = plain.atom()
        codes = {n: fresh("Code", types.INT32) for n in range(len(row.args)) if (plain.name, n) in self.codes}
        coded = Atom(twin.name, tuple(codes.get(n, arg) for n, arg in enumerate(row.args)))
        links = (self.codes[plain.name, n].link(code, row.args[n], encoding) for n, code in codes.items())
        head, source = (coded, row) if encoding else (row, coded)
        rule = Rule(head, (source, *links), Origin(plain.span))
        self.editor.put(replace(twin if encoding else plain, rules=(rule,), repeats="keep"))
        if not encoding:
            if plain.name in self.context.decoders:  # An earlier pass's decoding rule has moved to the twin.
                self.context.decoders.add(twin.name)
            self.context.decoders.add(plain.name)

    def rule(self, rule: Rule) -> Rule:
        coded = {
            arg: (fresh(arg.name, types.INT32), code)
            for atom in atoms(rule)
            for position, arg in enumerate(atom.args)
            if isinstance(arg, Var) and (code := self.codes.get((atom.relation, position)))
        }
        lookups: list[Literal] = []
        head = self.atom(rule.head, coded, lookups)
        return Rule(head, self.body(rule.body, coded, set(), (head,), lookups), rule.origin)

    def atom(self, atom: Atom, coded: Coded, lookups: list[Literal]) -> Atom:
        def argument(position: int, term: Term) -> Term:
            if not (code := self.codes.get((atom.relation, position))):
                return term
            if isinstance(term, Var):
                return coded[term][0]
            assert isinstance(term, Const)
            if not code.dictionary:
                return Const(term.value, types.INT32)
            lookups.append(code.link(var := fresh("Code", types.INT32), term, encoding=True))
            return var

        args = tuple(argument(position, term) for position, term in enumerate(atom.args))
        return Atom(self.twins.get(atom.relation, atom.relation), args, span=atom.span)

    def body(self, body: Body, coded: Coded, outer: set[Var], uses: Node, lookups: list[Literal]) -> Body:
        """A value is decoded, in the body that binds it, only if something other than a join or comparison needs it."""
        own = [var for var in bound_variables(body) if var not in outer]

        def visit(node: Node) -> Any:
            match node:
                case Atom():
                    return self.atom(node, coded, lookups)
                case Not():
                    return Not(self.body(node.body, coded, outer | set(own), (), []), node.span)
                case Aggregate():
                    bodies = (self.body(inner, coded, outer | set(own), node.args, []) for inner in node.bodies)
                    return replace(node, bodies=tuple(bodies))
                case Call(function, (Var() as left, Var() as right)) if function in COMPARISONS:
                    if left in coded and right in coded and coded[left][1] == coded[right][1]:
                        return replace(node, args=(coded[left][0], coded[right][0]))
            return map_children(node, visit)

        literals = list(map(visit, body))
        needed = variables((uses, *literals))
        decoded = [var for var in own if var in coded and var in needed]
        decoders = [coded[var][1].link(coded[var][0], var, encoding=False) for var in decoded]
        joins = [literal for literal in literals if isinstance(literal, Atom)]
        return (*joins, *lookups, *decoders, *(literal for literal in literals if not isinstance(literal, Atom)))
