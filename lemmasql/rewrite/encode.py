"""Runs heavy joins on 32-bit codes: text is interned, and whole numbers that fit are narrowed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lemmasql.analysis.functions import COMPARISONS
from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import WORTHWHILE_ROWS, Context
from lemmasql.rewrite.cyclic import find_triangle
from lemmasql.rewrite.domains import Domain, Place, copy_column, find_domains, number_values, pool_values
from lemmasql.rewrite.draft import Draft
from lemmasql.syntax import types
from lemmasql.syntax.names import Role
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Not, Origin, Rule, Term, Var
from lemmasql.syntax.types import Type
from lemmasql.syntax.walk import Node, atoms, bound_variables, fresh, map_children, variables

HEAVIER = 4  # a later relation with this many times the input is not worth encoding with a recursion


class Code(NamedTuple):
    """How a domain is held. Codes keep the order of values. Without a `dictionary`, the code is the value, narrowed."""

    dictionary: str
    identity: int

    def link(self, code: Var, value: Term, encoding: bool) -> Literal:
        if self.dictionary:
            return Atom(self.dictionary, (value, code))
        if encoding or not isinstance(value, Var):
            return Bind(code, internal_call("#narrow", value))
        return Bind(value, internal_call("#widen", code))


def intern_text(logic: Logic, context: Context) -> Logic:
    """Each heavy stratum is encoded together with the later ones that read it."""
    draft, weights, done = Draft(logic), context.weights(logic), set[str]()
    heavy = [stratum for stratum in draft.strata() if _is_heavy(stratum, context)]
    for seed in heavy:
        if seed.names[0] in done:
            continue
        if not context.forced.get("intern", weights[seed.names[0]] >= 10 * WORTHWHILE_ROWS):
            continue
        light = {name for name, weight in weights.items() if weight <= HEAVIER * weights[seed.names[0]]}
        members = _with_readers(seed, draft, light, context)
        codes: dict[Place, Code] = {}
        for domain in _encodable(members, [it for it in heavy if it.names[0] in members], "text", draft):
            context.choose("intern", seed.names[0], "its text is joined and compared as whole numbers")
            sources = [copy_column(draft.relations[name], n) for name, n in domain.places if name not in members]
            values = pool_values(
                draft, seed.names[0], [*sources, *(Rule(Atom("", (it,)), ()) for it in domain.constants)]
            )
            codes |= dict.fromkeys(domain.places, Code(number_values(draft, values, [0]), len(codes)))
        if codes:
            done |= set(members)
            _Encoder(draft, members, codes, context).run()
    return draft.finish()


def narrow_integers(logic: Logic, context: Context) -> Logic:
    draft, weights = Draft(logic), context.weights(logic)
    strata = draft.strata()
    heavy = [
        it
        for it in strata
        if _is_heavy(it, context) and context.forced.get("narrow", weights[it.names[0]] >= 10 * WORTHWHILE_ROWS)
    ]
    members = [
        name
        for it in strata
        if _keeps_no_history(it, context)
        for name in it.names
        if not logic.relations[name].is_base
    ]
    codes: dict[Place, Code] = {}
    for domain in _encodable(members, heavy, "int", draft) if heavy else ():
        sources = [place for place in domain.places if place[0] not in members]
        ranges = [context.statistics.bounds(*place) if logic.relations[place[0]].is_base else None for place in sources]
        extremes = [*(end for known in ranges for end in known or [2**31]), *(it.value for it in domain.constants)]
        if all(isinstance(value, int) and -(2**31) <= value < 2**31 for value in extremes):
            owner = next(name for name, _ in domain.places if any(name in stratum.names for stratum in heavy))
            context.choose("narrow", owner, "its whole numbers fit in 32 bits")
            codes |= dict.fromkeys(domain.places, Code("", len(codes)))
    if codes:
        _Encoder(draft, members, codes, context).run()
    return draft.finish()


def _keeps_no_history(stratum: Stratum, context: Context) -> bool:
    """Superseded values are kept only in the relation's own table, where no decoder would find them."""
    return not (context.ranked and stratum.supersedes)


def _is_heavy(stratum: Stratum, context: Context) -> bool:
    """Whether its work can far exceed its input."""
    if stratum.is_recursive:
        return _keeps_no_history(stratum, context) and any(len(relation.columns) > 1 for relation in stratum.relations)
    return any(find_triangle(rule, stratum) for rule in stratum.rules)


def _with_readers(seed: Stratum, draft: Draft, light: set[str], context: Context) -> list[str]:
    """No path between two members may leave the group, as the dictionary needs all the group's inputs first."""
    members, beyond = dict.fromkeys(seed.names), set[str]()
    for stratum in draft.strata():
        if beyond.intersection(stratum.reads):
            beyond.update(stratum.names)
        elif members.keys() & stratum.reads:
            joins = light.issuperset(stratum.names) and _keeps_no_history(stratum, context)
            if joins:
                members |= dict.fromkeys(stratum.names)
            else:
                beyond.update(stratum.names)
    return list(members)


def _encodable(members: Sequence[str], heavy: Sequence[Stratum], kind: str, draft: Draft) -> Iterator[Domain]:
    wanted = {name for stratum in heavy for name in stratum.names}
    for domain in find_domains(draft.relations[name] for name in members):
        found = {draft.relations[name].columns[position].type for name, position in domain.places}
        has_values = domain.constants or any(name not in members for name, _ in domain.places)
        if (
            domain.is_closed
            and has_values
            and found == {Type(kind)}
            and any(name in wanted for name, _ in domain.places)
        ):
            yield domain


class _Encoder:
    """Each relation with an encoded column gets a twin. A member's rules move to its twin, from which it is decoded."""

    def __init__(self, draft: Draft, members: Sequence[str], codes: Mapping[Place, Code], context: Context) -> None:
        self.draft, self.members, self.codes, self.context = draft, members, codes, context
        self.twins: dict[str, str] = {}

    def run(self) -> None:
        originals = dict(self.draft.relations)
        for name in dict.fromkeys(name for name, _ in self.codes):
            relation = originals[name]
            self.twins[name] = self.draft.name(name, Role.CODED)
            columns = (
                it._replace(type=types.INT32) if (name, n) in self.codes else it
                for n, it in enumerate(relation.columns)
            )
            self.draft.put(Relation(self.twins[name], tuple(columns), repeats=relation.repeats, span=relation.span))
        for name in self.members:
            target = self.draft.relations[self.twins.get(name, name)]
            self.draft.put(target.with_rules(map(self.rule, originals[name].rules)))
        for name, twin in self.twins.items():
            self.convert(originals[name], self.draft.relations[twin], encoding=name not in self.members)

    def convert(self, plain: Relation, twin: Relation, encoding: bool) -> None:
        row = plain.atom()
        codes = {n: fresh("Code", types.INT32) for n in range(len(row.args)) if (plain.name, n) in self.codes}
        coded = Atom(twin.name, tuple(codes.get(n, arg) for n, arg in enumerate(row.args)))
        links = (self.codes[plain.name, n].link(code, row.args[n], encoding) for n, code in codes.items())
        head, source = (coded, row) if encoding else (row, coded)
        rule = Rule(head, (source, *links), Origin(plain.span))
        self.draft.put(replace(twin if encoding else plain, rules=(rule,), repeats="keep"))
        if not encoding:
            self.context.decoders.update([plain.name, *[twin.name] * (plain.name in self.context.decoders)])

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
                    return replace(
                        node, bodies=tuple(self.body(it, coded, outer | set(own), node.args, []) for it in node.bodies)
                    )
                case Call(function, (Var() as left, Var() as right)) if function in COMPARISONS:
                    if left in coded and right in coded and coded[left][1] == coded[right][1]:
                        return replace(node, args=(coded[left][0], coded[right][0]))
            return map_children(node, visit)

        literals = list(map(visit, body))
        needed = variables((uses, *literals))
        decoders = [
            coded[var][1].link(coded[var][0], var, encoding=False) for var in own if var in coded and var in needed
        ]
        joins = [literal for literal in literals if isinstance(literal, Atom)]
        return (*joins, *lookups, *decoders, *(literal for literal in literals if not isinstance(literal, Atom)))


Coded = Mapping[Var, tuple[Var, Code]]
