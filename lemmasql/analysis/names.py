"""Gathers a program into relations, and resolves the names of relations, columns and parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from lemmasql.analysis.functions import AGGREGATE_ARITIES, CONDITIONS, FUNCTION_NAMES
from lemmasql.analysis.logic import Check, Logic, Relation, column_name, relation_of
from lemmasql.analysis.own_functions import OwnFunctions
from lemmasql.analysis.parameters import unknown_parameter
from lemmasql.analysis.validity import timeline_of
from lemmasql.errors import MOST_SHOWN, Diagnostic, RuleError, Span, counted, did_you_mean
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.limits import excess
from lemmasql.syntax.names import Role, invent, is_hidden, parent_of, role_of
from lemmasql.syntax.structures import is_written_as_call, with_constants
from lemmasql.syntax.tree import Aggregate, Atom, Call, Column, Const, Origin, Output, Program, Rule, Term, Test, Var
from lemmasql.syntax.types import is_structured
from lemmasql.syntax.walk import N, Node, atoms, fresh, map_branches, transform


def resolve_names(
    program: Program,
    parameters: Mapping[str, Const | Call],
    problems: list[Diagnostic],
    broken: Mapping[str, Diagnostic] = {},
) -> Logic:
    """`broken` has the names whose error is known already. A rule that uses one is left out, with no error of its own.

    A relation here still holds its facts among its rules.

    >>> after(resolve_names, "input pay(id: int, amount: int). param k: int = 50. big(A) :- pay(amount: A), A > $k.")
    big(A) :- pay(_, A), A > 50.
    """
    return _Resolver(program, parameters, broken, problems).resolve()


def is_fact(rule: Rule) -> bool:
    return not rule.body and all(isinstance(term, Const) for term in rule.head.args)


def _is_given(relation: Relation) -> bool:
    """Whether it is declared to hold structured values, and has nothing but facts."""
    is_declared = any(is_structured(column.type) for column in relation.columns)
    return is_declared and all(map(is_fact, relation.rules))


def as_head_aggregate(term: Term) -> Term:
    if isinstance(term, Call) and term.function in AGGREGATE_ARITIES:
        return Aggregate(term.function, term.args, span=term.span)
    return term


@dataclass
class _Resolver:
    program: Program
    parameters: Mapping[str, Const | Call]
    broken: Mapping[str, Diagnostic]
    problems: list[Diagnostic]  # a rule is left out if resolving it adds to these
    relations: dict[str, Relation] = field(default_factory=dict)
    timelines: dict[str, Relation] = field(default_factory=dict)
    functions: OwnFunctions = field(init=False)

    def report(self, code: str, message: str, span: Span, remedy: str) -> None:
        self.problems.append(Diagnostic(code, message, span, remedy))

    def resolve(self) -> Logic:
        rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in self.program.rules:
            rules[rule.head.relation].append(rule)
        self.declare()
        self.functions = OwnFunctions(self.program.functions, self.problems)
        readers: dict[str, list[Atom]] = defaultdict(list)
        undeclared = [name for name in rules if name not in self.relations]
        for atom in atoms(tuple(rule.body for rule in self.program.rules if rule.body)) if undeclared else ():
            readers[atom.relation].append(atom)
        for name in undeclared:
            self.relations[name] = Relation(name, columns_of(rules[name], readers[name]), span=rules[name][0].head.span)
        for output in self.program.outputs:
            self.name_columns(output)
        resolved = {name: self.with_sound_rules(relation, rules[name]) for name, relation in self.relations.items()}
        checks = []
        for number, (severity, body, origin) in enumerate(self.program.constraints, 1):
            name = invent(origin.label or "constraint", Role.CHECK, f"{severity}{number}")
            check = Check(severity, name, origin, origin.span)
            before = len(self.problems)
            rule = Rule(Atom(check.relation, ()), self.node(body, origin), origin)
            if len(self.problems) == before:
                resolved[check.relation] = relation_of(rule)
                checks.append(check)
        resolved |= self.timelines
        outputs = self.program.outputs
        if not outputs and self.program.dialect == "lemmasql":
            derived = [name for name in rules if not all(map(is_fact, rules[name])) and not _is_given(resolved[name])]
            own = [name for name in derived if not all(rule.origin.library for rule in rules[name])]
            outputs = tuple(map(Output, own or derived))
        unique = {(output.name, *output.options.items()): output for output in outputs}
        return Logic(resolved, tuple(unique.values()), tuple(checks), self.program.dialect, self.program.warnings)

    def declare(self) -> None:
        for declaration in self.program.declarations:
            name, columns, span = declaration.name, declaration.columns or (), declaration.span
            if first := self.relations.get(name):
                remedy = f'keep the one at {first.span.place}; several files go in one line: `from "a.csv", "b.csv"`'
                self.report("declared-twice", f"`{name}` is declared twice", span, remedy)
                continue
            if declaration.columns is None:
                declaration = declaration._replace(validity=None)
            self.refuse_repeated_columns([column.name for column in columns], span)
            for key in (declaration.validity and declaration.validity.key) or ():
                self.refuse_unknown_column(name, key, [column.name for column in columns], span)
            self.relations[name] = Relation(
                name, columns, input=declaration if declaration.is_input else None, span=span
            )

    def refuse_repeated_columns(self, names: list[str], span: Span) -> None:
        for name in {name for position, name in enumerate(names) if name and name in names[:position]}:
            self.report("repeated-column", f"the column `{name}` is named twice", span, "name each column once")

    def refuse_unknown_column(self, relation: str, name: str, names: list[str], span: Span) -> None:
        if name not in names:
            remedy = did_you_mean(name, names, f"its columns are: {', '.join(names)}")
            self.report("unknown-column", f"`{relation}` has no column `{name}`", span, remedy)

    def name_columns(self, output: Output) -> None:
        relation = self.lookup(output.name, output.span)
        if (
            relation
            and output.columns
            and not relation.is_opaque
            and self.fits(relation, len(output.columns), output.span)
        ):
            self.refuse_repeated_columns(list(output.columns), output.span)
            renamed = (old._replace(name=new) for old, new in zip(relation.columns, output.columns, strict=True))
            self.relations[output.name] = replace(relation, columns=tuple(renamed))

    def lookup(self, name: str, span: Span) -> Relation | None:
        if name in self.broken:
            self.problems.append(self.broken[name])
            return None
        if name not in self.relations:
            known = (
                [known for known in self.relations if not is_hidden(known)] if len(self.problems) < MOST_SHOWN else []
            )
            remedy = did_you_mean(name, known, f"give it a fact or a rule, or declare it: `input {name}(...).`")
            self.report("unknown-relation", f"there is no relation `{name}`", span, remedy)
        return self.relations.get(name)

    def fits(self, relation: Relation, given: int, span: Span) -> bool:
        if given != len(relation.columns) and not relation.is_opaque:
            message = f"`{relation.name}` has {counted(len(relation.columns), 'column')}, not {given}"
            shape = f"{relation.name}({', '.join(column.name for column in relation.columns)})"
            self.report("arity", message, span, f"it is `{shape}` at {relation.span.place}")
        return given == len(relation.columns)

    def with_sound_rules(self, relation: Relation, rules: list[Rule]) -> Relation:
        sound = []
        for rule in rules:
            before, resolved = len(self.problems), self.rule(rule)
            if len(self.problems) == before:
                sound.append(resolved)
        if relation.is_opaque:
            return relation
        return replace(relation, rules=tuple(sound), faulty=len(sound) < len(rules))

    def rule(self, rule: Rule) -> Rule:
        rule = with_constants(rule)
        is_plain_fact = is_fact(rule) and not rule.head.columns  # there can be very many, so they skip the walk
        if (is_plain_fact or rule.head.columns) and (relation := self.lookup(rule.head.relation, rule.head.span)):
            self.fits(relation, len(rule.head.args), rule.head.span)
        return rule if is_plain_fact else self.node(rule, rule.origin)

    def node(self, node: N, origin: Origin) -> N:
        if problem := excess(node, origin.span):
            self.problems.append(problem)
            return node
        if self.functions.defined and not origin.library:
            try:
                node = self.inlined(node)
            except RuleError as error:
                self.problems += error.diagnostics
                return node
        return map_branches(node, self.resolve_one)

    def inlined(self, whole: N) -> N:
        def inline(node: Node) -> Node:
            match node:
                case Call(name) if name in self.functions.defined and is_written_as_call(node):
                    return self.functions.inlined(node)
                case Atom(name, args, ()) if name in self.functions.defined and name not in self.relations:
                    return Test(self.functions.inlined(Call(name, args, span=node.span)))
            return node

        return transform(whole, inline)

    def resolve_one(self, node: Node) -> Node:
        match node:
            case Call(function) if function.startswith("$"):
                return self.parameter(function[1:], node.span)
            case Call(name) if name in self.relations and name not in FUNCTION_NAMES | AGGREGATE_ARITIES.keys():
                remedy = "write it as a condition of the body, with a variable for each value that you need"
                self.report("unknown-function", f"`{name}` is a relation, so it has no value", node.span, remedy)
            case Atom(name) if role_of(name) is Role.TIMELINE:
                return self.on_timeline(node)
            case Atom(name, args, ()) if name not in self.relations and name in CONDITIONS:
                return Test(Call(name, args, span=node.span))
            case Atom() if relation := self.lookup(node.relation, node.span):
                if node.columns and not relation.is_opaque:
                    return self.by_position(node, relation)
                self.fits(relation, len(node.args), node.span)
        return node

    def on_timeline(self, atom: Atom) -> Atom:
        args = split_interval(atom.args)
        plain = Atom(parent_of(atom.relation), args.values, atom.columns[: len(args.values)], atom.span)
        if not (relation := self.lookup(plain.relation, atom.span)):
            return atom
        if relation.is_opaque:
            return Atom(relation.name, atom.args, span=atom.span)
        self.timelines[atom.relation] = timeline_of(relation)
        resolved = self.resolve_one(plain)
        assert isinstance(resolved, Atom)
        return Atom(atom.relation, (*resolved.args, *args.ends), span=atom.span)

    def parameter(self, name: str, span: Span) -> Term:
        if name in self.parameters and f"${name}" not in self.broken:
            return replace(self.parameters[name], span=span)
        self.problems.append(self.broken.get(f"${name}") or unknown_parameter(name, self.parameters, span))
        return Const(None)

    def by_position(self, atom: Atom, relation: Relation) -> Atom:
        names = [column.name for column in relation.columns]
        given = [name or "".join(names[position : position + 1]) for position, name in enumerate(atom.columns)]
        self.refuse_repeated_columns(given, atom.span)
        if any(before and not after for before, after in zip(atom.columns, atom.columns[1:], strict=False)):
            self.report("arity", "an argument without a name follows a named one", atom.span, "name its column too")
        for name in given:
            self.refuse_unknown_column(relation.name, name, names, atom.span)
        terms = dict(zip(given, atom.args, strict=True))
        return Atom(atom.relation, tuple(terms.get(name) or fresh(span=atom.span) for name in names), span=atom.span)


def columns_of(rules: list[Rule], readers: Sequence[Atom] = ()) -> tuple[Column, ...]:
    """Each column takes the name of a variable that some head puts there, or else that some body reads it into."""
    first = rules[0].head
    heads = [rule.head.args for rule in rules if rule.body and len(rule.head.args) == len(first.args)]
    reads = [atom.args for atom in readers if len(atom.args) == len(first.args) and not atom.columns]
    names: list[str] = []
    for position in range(len(first.args)):
        terms = sorted((as_head_aggregate(args[position]) for args in heads), key=lambda term: type(term) is not Var)
        words = sorted((column_name(args[position]) for args in reads), key=lambda word: len(word) < 3)
        choices = [*first.columns[position : position + 1], *map(column_name, terms), *words, f"column{position + 1}"]
        names.append(next((name for name in choices if name and name not in names), f"column{position + 1}_"))
    return tuple(map(Column, names))
