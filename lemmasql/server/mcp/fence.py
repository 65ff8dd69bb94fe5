"""Keeps an agent in the default scope: it can name no relation that has the rows of every scope, and is shown none."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from lemmasql.errors import RuleError
from lemmasql.explain.misses import Miss, WhyNot
from lemmasql.memory import is_internal
from lemmasql.server.errors import Refusal
from lemmasql.store.facts import parse_facts
from lemmasql.store.rulesets import parse_alone
from lemmasql.syntax.names import written
from lemmasql.syntax.parse import parse_goal
from lemmasql.syntax.walk import atoms

ATOM = re.compile(r"(\w+)\s*[(%#]")  # a comment may come before its bracket


def check_names(relations: Iterable[str]) -> None:
    if name := next(filter(is_internal, map(written, relations)), None):
        remedy = "give a relation of your own another name; read triples as `current(S, R, O)`, and notes by `context`"
        raise Refusal("reserved", f"`{name}` belongs to the memory", remedy)


def check_facts(text: str | None) -> None:
    check_names(name for name, _ in (parse_facts(text) if text else ()))


def check_goal(text: str | None) -> None:
    with suppress(RuleError):  # the store words it
        check_names(atom.relation for atom in atoms(parse_goal(text)[0] if text else ()))


def check_rules(text: str, name: str) -> None:
    """A library may read the memory's relations, as it keeps to the default scope."""
    program = parse_alone(text, f"<{name}>")
    check_names(atom.relation for rule in program.rules if not rule.origin.library for atom in atoms(rule))
    check_names(atom.relation for constraint in program.constraints for atom in atoms(constraint.body))
    check_names(declaration.name for declaration in program.declarations)


def pruned(answer: WhyNot) -> WhyNot:
    """Without the misses of rules that read such relations, whose nearest rows may be another scope's."""
    misses = (miss for miss in answer.misses if not any(map(is_internal, ATOM.findall(miss.rule.text))))
    return replace(answer, misses=tuple(map(_pruned_miss, misses)))


def _pruned_miss(miss: Miss) -> Miss:
    return miss._replace(
        findings=tuple(finding._replace(cause=finding.cause and pruned(finding.cause)) for finding in miss.findings)
    )
