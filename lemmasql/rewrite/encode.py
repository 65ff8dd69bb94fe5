"""Runs heavy joins on 32-bit codes: text is interned, and whole numbers that fit are narrowed.

A recursion hashes and compares each value many times, and a small number is much cheaper for that than a text. So:

1. Columns that the rules of a stratum join or copy between form a domain (domains.py). Only a domain for which those
   rules compute no new values is encoded, because all its codes must be known before the stratum starts.
2. A run has one dictionary, `#texts`. It starts with the texts that the rules spell out. Each stratum adds those of the
   relations that it reads, if they are new. A code never changes, so nothing is interned twice.
3. Each relation with an encoded column gets a twin, `#coded`. The twin of a finished relation looks its values up. The
   stratum's rules move to the twins of its own relations, which are decoded only if something needs their values.
4. A later stratum that reads a twin works on codes too, unless that means encoding far more than it saves.

From `edge(bo, cy). edge(ann, bo).` the dictionary may be bo 0, ann 1, cy 2, and then `edge#coded` holds (0, 2) and
(1, 0). The recursion adds (1, 2) to `path#coded` without touching any text, and that row is decoded to `path(ann, cy)`
at the end. A rule that needs the value itself, as for `upper(X)` or `X < Y`, decodes that one variable. Narrowing is
the same with a cast in place of the dictionary.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from lemmasql.analysis.functions import COMPARISONS
from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import WORTHWHILE_ROWS, PassContext, Twin
from lemmasql.rewrite.cycles import runs_away
from lemmasql.rewrite.domains import Domain, Place, find_domains
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax import types
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Column, Const, Literal, Not, Origin, Rule, Term, Var
from lemmasql.syntax.walk import (
    Node,
    atoms,
    bound_variables,
    fresh,
    map_children,
    occurrences,
    ordered_variables,
    positive_atoms,
    variables,
    walk,
)

FEWEST_ROWS = 10 * WORTHWHILE_ROWS
HEAVIER = 4  # It is not worth encoding more than this many rows to spare the decoding of one.
# Inputs are interned first if the rules copy each text this often, and make at least so many copies in all.
COPIES, MANY_TEXTS = 1.5, 100_000
CHOICES = {
    types.TEXT: ("intern", "its text is joined and compared as whole numbers"),
    types.INT: ("narrow", "its whole numbers fit in 32 bits"),
}
DICTIONARY = invent("", label="texts")
DICTIONARY_COLUMNS = (Column("value", types.TEXT), Column("code", types.INT32))
Coded = Mapping[Var, Var]  # For a variable of a rule, the variable that holds its code.


def isolate_computed_text(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """Give a rule that computes a text its own relation, so that it does not keep the others from being encoded.

    >>> preview(isolate_computed_text, '''
    ...     edge(a, b). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).
    ...     path(X, Y) :- edge(X, _), Y = upper(X).''')
    path(X, Y) :- edge(X, Y).
    path(X, Z) :- path(X, Y), edge(Y, Z).
    path(X, Y) :- path#computed(X, Y).
    path#computed(X, Y) :- edge(X, _), Y = upper(X).
    """
    is_held = not context.held.coded.keys().isdisjoint(stratum.reads)
    if not stratum.rules[1:] or not (is_held or stratum.is_recursive):
        return
    if not context.forced.get("intern", context.weight(stratum) >= FEWEST_ROWS):
        return

    def change(rule: Rule, _stratum: Stratum) -> Rule:
        relation = editor.relations[rule.head.relation]
        texts = (item.var for item in rule.body if isinstance(item, Bind) and item.var.type == types.TEXT)
        if (
            set(texts).isdisjoint(rule.head.args)
            or stratum.recursive_positions(rule)
            or relation.folds
            or relation.is_ranked
        ):
            return rule
        computed = editor.define(relation.name, "computed", ordered_variables(rule.head), rule.body, rule.origin)
        return Rule(rule.head, (computed,), rule.origin)

    editor.rewrite_stratum(stratum, change)


def encode_values(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """Encode the text of a heavy stratum, and its whole numbers where the statistics show that they all fit.

    >>> preview(encode_values, "edge(ann, 1). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(_, Z), Y < Z.")
    path(X, Y) :- path#coded(Code, Code2), #texts(X, Code), Y = #widen(Code2).
    % #texts has no rules
    path#coded(X, Y) :- edge#coded(X, Y).
    path#coded(X, Z) :- path#coded(X, Y), edge#coded(_, Z), Y < Z.
    path#texts(X, null) :- edge(X, Y).
    edge#coded(Code, Code2) :- edge(X, Y), path#texts(X, Code), Code2 = #narrow(Y).
    """
    # Levels need the values that a `min` or `max` superseded. A twin would keep those where nothing decodes them.
    if context.levelled and stratum.supersedes:
        return
    is_heavy = _is_heavy(stratum, context)
    if not is_heavy and context.held.coded.keys().isdisjoint(stratum.reads):
        return
    places = [place for domain in _worth_encoding(stratum, is_heavy, editor, context) for place in domain.places]
    if places:
        _Encoder(stratum, set(places), editor, context).run()


def encode_inputs(editor: Editor, context: PassContext) -> None:
    """Intern the inputs at once, if the rules on the way to a recursion copy their texts several times over."""
    logic, rows = editor.original, context.statistics.rows
    recursions = [stratum for stratum in editor.strata() if stratum.is_recursive and _is_heavy(stratum, context)]
    if context.forced.get("intern") is False or not recursions:
        return
    inside = {name for stratum in recursions for name in stratum.names}
    needed = logic.needed_for(inside)
    before = [logic.relations[name] for name in needed - inside]
    inputs = {name: logic.relations[name] for name in needed if logic.relations[name].input and rows(name)}
    places = {
        (name, position)
        for relation in logic.relations.values()
        if not inputs.keys().isdisjoint(relation.reads)
        for name, position in _used_places(relation)
        if name in inputs and inputs[name].columns[position].type == types.TEXT
    }
    weights = context.weights(logic)
    copying = (rule for relation in before if not relation.folds for rule in relation.rules)
    copies = sum(
        weights[joins[0].relation] * [term.type for term in rule.head.args].count(types.TEXT)
        for rule in copying
        if (joins := positive_atoms(rule.body)) and len(joins) == len(rule.body)
    )
    texts, names = sum(rows(name) for name, _ in places), sorted({name for name, _ in places})
    reason = "its texts are interned first, as many rules copy them"
    if names and context.choose("intern-inputs", names[0], reason, copies >= COPIES * texts >= MANY_TEXTS):
        encoder = _Encoder(Stratum((logic.relations[names[0]],)), places, editor, context)
        for relation in map(logic.relations.__getitem__, names):
            positions = encoder.positions(relation)
            context.held.coded[relation.name] = Twin(encoder.read(relation, positions), positions)


def _used_places(relation: Relation) -> Iterator[Place]:
    for rule in relation.rules:
        uses = Counter(occurrences(rule))
        for atom in atoms(rule.body):
            yield from (
                (atom.relation, n) for n, arg in enumerate(atom.args) if not isinstance(arg, Var) or uses[arg] > 1
            )


def _is_heavy(stratum: Stratum, context: PassContext) -> bool:
    """Whether its work can far exceed its input."""
    if stratum.is_recursive:
        return any(len(relation.columns) > 1 for relation in stratum.relations)
    return any(runs_away(rule, stratum, context) for rule in stratum.rules)


def _worth_encoding(stratum: Stratum, is_heavy: bool, editor: Editor, context: PassContext) -> Iterator[Domain]:
    own, held, rows = set(stratum.names), context.held.coded, context.statistics.rows
    is_large = is_heavy and context.weight(stratum) >= FEWEST_ROWS
    for domain in find_domains(stratum.rules):
        (type, *other_types) = {editor.relations[name].columns[position].type for name, position in domain.places}
        if not domain.is_closed or other_types or type not in CHOICES:
            continue
        sources = [(name, position) for name, position in domain.places if name not in own]
        plain = [(name, n) for name, n in sources if name not in held or n not in held[name].positions]
        coded_rows = sum(rows(name) for name, position in sources if (name, position) not in plain)
        is_wanted = is_heavy and (len(sources) < len(domain.places) or not stratum.is_recursive)
        spares_decoding = coded_rows > 0 and HEAVIER * coded_rows >= sum(rows(name) for name, _ in plain)
        choice, reason = CHOICES[type]
        pays = spares_decoding or (is_wanted and is_large)
        is_chosen = (is_wanted or len(plain) < len(sources)) and context.forced.get(choice, pays)
        if is_chosen and (type == types.TEXT or _fits(domain, plain, context)):
            context.choose(choice, stratum.names[0], reason)
            yield domain


def _fits(domain: Domain, sources: list[Place], context: PassContext) -> bool:
    ends = (end for place in sources for end in context.statistics.bounds(*place) or ())
    values = (*ends, *(constant.value for constant in domain.constants))
    return all(isinstance(value, int) and -(2**31) <= value < 2**31 for value in values)


def _link(code: Var, value: Var, dictionary: str = DICTIONARY, encoding: bool = False) -> Literal:
    """The literal that finds the code from the value if `encoding`, and otherwise the value from the code."""
    if value.type.kind == "text":
        return Atom(dictionary, (value, code))
    return Bind(code, internal_call("#narrow", value)) if encoding else Bind(value, internal_call("#widen", code))


class _Encoder:
    def __init__(self, stratum: Stratum, places: set[Place], editor: Editor, context: PassContext) -> None:
        self.stratum, self.places, self.editor, self.held = stratum, places, editor, context.held
        self.twins: dict[str, str] = {}
        self.new_texts = editor.new_name(stratum.names[0], Role.TEXTS)
        relations = editor.relations
        if DICTIONARY not in relations and any(
            relations[name].columns[n].type == types.TEXT for name, n in self.places
        ):
            self.start_dictionary()

    def positions(self, relation: Relation) -> frozenset[int]:
        return frozenset(n for n in range(len(relation.columns)) if (relation.name, n) in self.places)

    def run(self) -> None:
        relations = self.editor.relations
        for name in (*self.stratum.names, *self.stratum.reads):
            positions = self.positions(relations[name])
            if positions and name in self.stratum.members:
                self.twins[name] = self.move(relations[name], positions)
            elif positions:
                self.twins[name] = self.read(relations[name], positions)
        for relation in self.stratum.relations:
            target = relations[self.twins.get(relation.name, relation.name)]
            self.editor.put(target.with_rules(map(self.rule, relation.rules)))

    def start_dictionary(self) -> None:
        """The codes of constants are fixed here, so that a rule can have them as constants too."""
        rules = tuple(rule for relation in self.editor.original.relations.values() for rule in relation.rules)
        constants = (node.value for node in walk(rules) if isinstance(node, Const) and node.type.kind == "text")
        texts = dict.fromkeys(value for value in constants if isinstance(value, str))
        self.held.constants = {text: code for code, text in enumerate(texts)}
        self.editor.put(Relation(DICTIONARY, DICTIONARY_COLUMNS, facts=tuple(self.held.constants.items())))
        self.held.on_demand.add(DICTIONARY)

    def new_twin(self, plain: Relation, positions: frozenset[int]) -> tuple[Relation, Atom, dict[int, Var]]:
        """A twin with no rules yet, the atom that reads all of it, and the variables of that atom that are codes."""
        name, codes = (
            self.editor.new_name(plain.name, Role.CODED),
            {n: fresh("Code", types.INT32) for n in sorted(positions)},
        )
        columns = (
            column._replace(type=types.INT32) if n in codes else column for n, column in enumerate(plain.columns)
        )
        args = (codes.get(n, arg) for n, arg in enumerate(plain.atom().args))
        return Relation(name, tuple(columns), repeats=plain.repeats, span=plain.span), Atom(name, tuple(args)), codes

    def move(self, plain: Relation, positions: frozenset[int]) -> str:
        twin, coded, codes = self.new_twin(plain, positions)
        values = ordered_variables(plain.atom())
        body = (coded, *(_link(code, values[n]) for n, code in codes.items()))
        self.editor.put(twin, replace(plain, rules=(Rule(plain.atom(), body, Origin(plain.span)),), repeats="keep"))
        self.held.coded[plain.name] = Twin(twin.name, positions)
        self.held.decode_on_demand(plain.name)
        return twin.name

    def read(self, plain: Relation, positions: frozenset[int]) -> str:
        """The twin of a finished relation. A new one starts from the codes that the relation already has, if it can."""
        source = self.held.coded.get(plain.name)
        if source and source.positions == positions:
            return source.name
        copies = self.held.copies.setdefault(plain.name, {})
        if positions not in copies:
            source = source if source and source.positions < positions else Twin(plain.name, frozenset())
            twin, coded, codes = self.new_twin(plain, positions)
            values, new = ordered_variables(plain.atom()), sorted(positions - source.positions)
            row = Atom(source.name, tuple(codes[n] if n in source.positions else var for n, var in enumerate(values)))
            self.add_texts(row, [values[n] for n in new if values[n].type.kind == "text"])
            body = (row, *(_link(codes[n], values[n], self.new_texts, encoding=True) for n in new))
            self.editor.put(replace(twin, rules=(Rule(coded, body, Origin(plain.span)),), repeats="keep"))
            copies[positions] = twin.name
            self.held.on_demand.add(twin.name)
        return copies[positions]

    def add_texts(self, row: Atom, texts: list[Var]) -> None:
        for value in texts:
            known = self.editor.relations.get(self.new_texts) or Relation(self.new_texts, DICTIONARY_COLUMNS)
            rule = Rule(Atom(self.new_texts, (value, Const(None, types.INT32))), (row,))
            self.editor.put(known.with_rules([*known.rules, rule]))
            self.held.on_demand.add(self.new_texts)

    def rule(self, rule: Rule) -> Rule:
        coded = {
            arg: fresh(arg.name, types.INT32)
            for atom in atoms(rule)
            for position, arg in enumerate(atom.args)
            if isinstance(arg, Var) and (atom.relation, position) in self.places
        }
        head = self.atom(rule.head, coded)
        return Rule(head, self.body(rule.body, coded, set(), (head,)), rule.origin)

    def code(self, term: Term, coded: Coded) -> Term | None:
        match term:
            case Var():
                return coded.get(term)
            case Const(str() as text) if term.type.kind == "text" and text in self.held.constants:
                return Const(self.held.constants[text], types.INT32)
            case Const(int() as number) if term.type.kind == "int" and -(2**31) <= number < 2**31:
                return Const(number, types.INT32)
        return None

    def atom(self, atom: Atom, coded: Coded) -> Atom:
        args = (self.code(arg, coded) if (atom.relation, n) in self.places else arg for n, arg in enumerate(atom.args))
        return Atom(self.twins.get(atom.relation, atom.relation), tuple(map(_present, args)), span=atom.span)

    def body(self, body: Body, coded: Coded, outer: set[Var], uses: Node) -> Body:
        """A value is decoded, in the body that binds it, only if something other than a join or comparison needs it."""
        own = [var for var in bound_variables(body) if var not in outer]

        def visit(node: Node) -> Any:
            match node:
                case Atom():
                    return self.atom(node, coded)
                case Not():
                    return Not(self.body(node.body, coded, outer | set(own), ()), node.span)
                case Aggregate():
                    bodies = (self.body(inner, coded, outer | set(own), node.args) for inner in node.bodies)
                    return replace(node, bodies=tuple(bodies))
                case Call(function, (left, right)) if function in COMPARISONS and left.type == right.type:
                    first, second = self.code(left, coded), self.code(right, coded)
                    # The codes of texts are in no order.
                    if first and second and (left.type == types.INT or function in ("=", "!=")):
                        return replace(node, args=(first, second))
            return map_children(node, visit)

        literals = list(map(visit, body))
        needed = variables((uses, *literals))
        decoders = [_link(coded[var], var) for var in own if var in coded and var in needed]
        joins = [literal for literal in literals if isinstance(literal, Atom)]
        return (*joins, *decoders, *(literal for literal in literals if not isinstance(literal, Atom)))


def _present(term: Term | None) -> Term:
    assert term, "every constant of a domain that is encoded has a code"
    return term
