"""Takes a text in Soufflé's dialect through each stage, to a `Program`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from lemmasql.errors import Diagnostic, Document
from lemmasql.syntax.files import Files
from lemmasql.syntax.parsers import Problems
from lemmasql.syntax.souffle.boxing import orient
from lemmasql.syntax.souffle.components import instantiate
from lemmasql.syntax.souffle.counters import number_solutions
from lemmasql.syntax.souffle.counting import Projections
from lemmasql.syntax.souffle.directives import add_input, add_output
from lemmasql.syntax.souffle.flags import LEGACY, WIDE_WORDS, only_macros
from lemmasql.syntax.souffle.grounding import check_grounded
from lemmasql.syntax.souffle.inference import Typing
from lemmasql.syntax.souffle.inlining import inline
from lemmasql.syntax.souffle.lowering import Lowering
from lemmasql.syntax.souffle.ordinals import number_values
from lemmasql.syntax.souffle.problems import invalid
from lemmasql.syntax.souffle.reader import read_statements
from lemmasql.syntax.souffle.relations import Relations
from lemmasql.syntax.souffle.schema import Schema
from lemmasql.syntax.souffle.scoping import resolve_scopes
from lemmasql.syntax.souffle.selections import Selections
from lemmasql.syntax.souffle.source import Text
from lemmasql.syntax.souffle.statements import COUNTER, MATCH, ORD, Clause, Directive, Pragma, Statement
from lemmasql.syntax.souffle.traversal import all_names, calls
from lemmasql.syntax.tree import Call, Const, Declaration, Functor, Output, Program, Rule, Test
from lemmasql.syntax.walk import branches

NEEDS_PREPROCESSOR = re.compile(r"(^|\*/)[ \t\ufeff]*#|\\[ \t\r]*$|RAM_DOMAIN_SIZE", re.MULTILINE)
# Once a stage has dropped a statement, a later one may miss what that declared, or find it out of its component.
FOLLOW_ON_ERRORS = frozenset({"unknown-relation", "unknown-type", "unknown-component", "duplicate", "override"})


def read_souffle(
    document: Document,
    path: Path | None,
    includes: Sequence[Path],
    macros: Sequence[str],
    files: Files,
    problems: Problems,
) -> Program:
    """Each stage notes its errors in `problems`, and passes on the statements that have none."""
    text, bits, legacy = Text(document), 64 if WIDE_WORDS in macros else 32, LEGACY in macros
    if only_macros(macros) or NEEDS_PREPROCESSOR.search(document.text):
        from lemmasql.syntax.souffle.preprocessor import preprocess

        text = preprocess(document, path, includes, macros, files, problems)
    if problems.found:  # without the macros of a missing file, any statement may look wrong
        problems = Problems()
    statements = read_statements(text, path, includes, files, problems)
    _end_stage(problems)
    statements = instantiate(statements, problems)
    _end_stage(problems)
    return _Builder(statements, problems, bits, legacy).program()


def _end_stage(problems: Problems) -> None:
    if problems.found:
        problems.muted = FOLLOW_ON_ERRORS


class _Builder:
    def __init__(self, statements: Sequence[Statement], problems: Problems, bits: int, legacy: bool) -> None:
        self.clauses = [each for each in statements if isinstance(each, Clause)]
        self.directives = [each for each in statements if isinstance(each, Directive)]
        self.legacy = legacy or Pragma("legacy") in statements
        self.schema = Schema(statements, problems, bits)
        _end_stage(problems)
        subsumed = {clause.head.relation for clause in self.clauses if clause.subsumptive}
        self.inlined = {
            name: relation
            for name, relation in self.schema.relations.items()
            if relation.qualifiers & {"inline", "no_inline", "eqrel"} == {"inline"}
            and not relation.choices
            and name not in subsumed
        }
        self.projections = Projections(self.schema)
        self.problems, self.pending = problems, set[str]()
        self.functors: dict[str, Functor] = {}
        self.warnings: list[Diagnostic] = []

    def program(self) -> Program:
        rules: list[Rule] = []
        deletions: dict[str, list[Rule]] = {}
        for clause in self.clauses:
            with self.problems:
                rule = self.lower(clause)
                (deletions.setdefault(clause.head.relation, []) if clause.subsumptive else rules).append(rule)
        self.check_directives()
        _end_stage(self.problems)
        relations = Relations([*rules, *self.projections.rules], self.declarations())
        outputs = self.connect_files(relations)
        if COUNTER in self.pending:
            with self.problems:
                number_solutions(relations, self.schema, self.inlined.keys())
        for relation in self.schema.relations.values():
            with self.problems:
                if "eqrel" in relation.qualifiers:
                    relations.close_equivalence(relation)
        selections = Selections(relations, self.schema, deletions)
        selections.lower([each for each in self.directives if each.action == "limitsize"], self.problems)
        constraints = []
        if ORD in self.pending:
            with self.problems:
                constraints = number_values(relations, self.schema, self.inlined.keys())
        with self.problems:
            relations = Relations(inline(relations.rules, self.inlined), list(relations.declarations.values()))
        if boxed := [name for name in self.schema.relations if name not in self.inlined and self.holds_boxes(name)]:
            relations.seal(boxed)  # A text that someone typed might not be canonical.
        if MATCH in self.pending:
            relations.rules = list(map(orient, relations.rules))
        return Program(
            tuple(relations.rules),
            tuple(relations.declarations.values()),
            tuple(outputs),
            constraints=tuple(constraints),
            selections=tuple(selections.found),
            fallbacks=tuple(selections.fallbacks),
            functors=tuple(self.functors.values()),
            dialect="souffle",
            warnings=tuple(dict.fromkeys(self.warnings)),
        )

    @cached_property
    def only_compares_ordinals(self) -> bool:
        """Whether every `ord` is compared with another."""
        nodes = tuple((clause.head, *clause.body) for clause in self.clauses)
        tests = (node.term for node in branches(nodes) if isinstance(node, Test) and isinstance(node.term, Call))
        pairs = [test for test in tests if all(isinstance(arg, Call) and arg.function == "ord" for arg in test.args)]
        return len(calls(nodes, "ord")) == 2 * len(pairs)

    def holds_boxes(self, relation: str) -> bool:
        attributes = self.schema.relations[relation].attributes
        return any(self.schema.holds_boxes(self.schema.root(attribute)) for attribute in attributes)

    def lower(self, clause: Clause) -> Rule:
        if (not clause.body or clause.subsumptive) and (counters := calls((clause.head, *clause.body), "autoinc")):
            message = f"`autoinc()` stands in a {'subsumptive clause' if clause.body else 'fact'}"
            raise invalid("unbound", message, counters[0].span, "use it in a rule")
        if clause.body or not all(isinstance(arg, Const) for arg in clause.head.args):
            clause = resolve_scopes(clause, self.warnings)
            check_grounded(clause, all_names(clause.head) if clause.head.relation in self.inlined else set())
        lowering = Lowering(
            Typing(clause, self.schema, self.legacy), self.projections, lambda: self.only_compares_ordinals
        )
        rule = lowering.rule(clause)
        self.pending |= lowering.pending
        self.functors = lowering.functors | self.functors if lowering.functors else self.functors
        return rule

    def declarations(self) -> list[Declaration]:
        declared = [
            Declaration(name, self.schema.columns(relation.attributes), False, distinct=True, span=relation.span)
            for name, relation in self.schema.relations.items()
        ]
        return [*declared, *self.projections.declarations.values()]

    def check_directives(self) -> None:
        seen = set()
        for action, name, _, span in self.directives:
            with self.problems:
                self.schema.relation(name, span)
                if name in self.inlined:
                    raise invalid("inline", f"`.{action}` cannot name an inline relation", span, "remove `inline`")
                if action in ("printsize", "limitsize") and (action, name) in seen:
                    raise invalid("duplicate", f"`{name}` has two of `.{action}`", span, "remove one")
                seen.add((action, name))

    def connect_files(self, relations: Relations) -> list[Output]:
        outputs = []
        for directive in self.directives:
            with self.problems:
                if directive.action == "input":
                    add_input(directive, self.schema, relations)
                elif directive.action != "limitsize":
                    outputs.append(add_output(directive, self.schema, relations))
        return outputs
