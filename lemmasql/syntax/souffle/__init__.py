"""Soufflé's dialect: text -> statements -> typed clauses -> the same `Program` as the native dialect gives."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lemmasql.errors import Diagnostic, Document
from lemmasql.syntax.souffle.components import instantiate
from lemmasql.syntax.souffle.counting import Projections
from lemmasql.syntax.souffle.directives import add_input, add_output
from lemmasql.syntax.souffle.inference import Typing
from lemmasql.syntax.souffle.inlining import inline
from lemmasql.syntax.souffle.lowering import Lowering
from lemmasql.syntax.souffle.problems import Problems, invalid, unsupported
from lemmasql.syntax.souffle.reader import read_statements
from lemmasql.syntax.souffle.relations import Relations
from lemmasql.syntax.souffle.schema import Schema
from lemmasql.syntax.souffle.scoping import check_grounded, resolve_scopes
from lemmasql.syntax.souffle.source import prepare
from lemmasql.syntax.souffle.statements import Clause, Directive, Pragma, Statement
from lemmasql.syntax.souffle.traversal import names
from lemmasql.syntax.tree import Const, Declaration, Output, Program, Rule


def parse_souffle(
    document: Document, path: Path | None, includes: Sequence[Path] = (), macros: Sequence[str] = ()
) -> Program:
    """`includes` are folders to search for included files, and each of `macros` is `NAME` or `NAME=VALUE`."""
    text = prepare(document, path, includes, macros)
    statements = instantiate(read_statements(text, path.parent if path else Path(), includes))
    return _Builder(statements).program()


class _Builder:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self.clauses = [each for each in statements if isinstance(each, Clause)]
        self.directives = [each for each in statements if isinstance(each, Directive)]
        self.legacy = Pragma("legacy") in statements
        self.schema = Schema(statements)
        self.inlined = {name: each for name, each in self.schema.relations.items() if "inline" in each.qualifiers}
        self.projections = Projections(self.schema)
        self.problems = Problems()
        self.warnings: list[Diagnostic] = []

    def program(self) -> Program:
        rules: list[Rule] = []
        deletions: dict[str, list[Rule]] = {}
        for clause in self.clauses:
            with self.problems:
                rule = self.lower(clause)
                (deletions.setdefault(clause.head.relation, []) if clause.subsumptive else rules).append(rule)
        self.check_directives()
        self.problems.settle()
        relations = Relations([*rules, *self.projections.rules], self.declarations())
        outputs = self.connect_files(relations)
        for relation in self.schema.relations.values():
            with self.problems:
                if "eqrel" in relation.qualifiers:
                    relations.close_equivalence(relation)
                if relation.name in deletions:
                    relations.subsume(relation.name, deletions[relation.name])
        self.check_limits(relations)
        self.problems.settle()
        special = deletions.keys() | {name for name, each in self.inlined.items() if "eqrel" in each.qualifiers}
        return Program(
            tuple(inline(relations.rules, {name: each for name, each in self.inlined.items() if name not in special})),
            tuple(relations.declarations.values()),
            tuple(outputs),
            dialect="souffle",
            warnings=tuple(dict.fromkeys(self.warnings)),
        )

    def lower(self, clause: Clause) -> Rule:
        if clause.body or not all(isinstance(arg, Const) for arg in clause.head.args):
            clause = resolve_scopes(clause, set(), self.warnings)
            check_grounded(clause, names([clause.head]) if clause.head.relation in self.inlined else set())
        return Lowering(Typing(clause, self.schema, self.legacy), self.projections).rule(clause)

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

    def check_limits(self, relations: Relations) -> None:
        """Soufflé looks at a limit only between rounds, so outside recursion it has no effect."""
        for action, name, _, span in self.directives:
            if action == "limitsize" and relations.is_recursive(name):
                remedy = "bound the recursion in its rule, such as by a depth column"
                self.problems.add(unsupported("`.limitsize` of a recursive relation", span, remedy))
