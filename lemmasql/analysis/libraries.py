"""A program takes from a library just the relations that it reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from lemmasql.analysis.functions import CONDITIONS
from lemmasql.errors import Diagnostic, raise_any
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Program, Rule
from lemmasql.syntax.walk import atoms


def with_used_libraries(program: Program) -> Program:
    """A program with no rule or output of its own gets all that its facts and inputs allow."""
    offered: dict[str, list[Rule]] = defaultdict(list)
    for rule in program.rules:
        if rule.origin.library:
            offered[rule.head.relation].append(rule)
    if not offered:
        return program
    own = [rule for rule in program.rules if not rule.origin.library]
    declared = {declaration.name for declaration in program.declarations}
    defined = {*offered, *declared, *(rule.head.relation for rule in own), *CONDITIONS}
    bodies = (*(rule.body for rule in own if rule.body), *(constraint.body for constraint in program.constraints))
    uses = {written(atom.relation): atom.span for atom in reversed(atoms(bodies))} | {
        it.name: it.span for it in program.outputs
    }
    if not program.outputs and not any(rule.body for rule in own):
        uses |= {name: its[0].head.span for name, its in offered.items() if _behind([name], offered) <= defined}
    problems = [_clash(rule, offered) for rule in own if rule.head.relation in offered.keys() - declared]
    for name in uses.keys() & offered.keys():
        for missing in sorted(_behind([name], offered) - defined):
            message = f"`{name}` of library `{offered[name][0].origin.library}` reads `{missing}`, which is not defined"
            read = next(it for its in offered.values() for it in atoms(tuple(its)) if written(it.relation) == missing)
            remedy = f"give `{read.span.text}` facts, rules or an `input` line"
            problems.append(Diagnostic("unknown-relation", message, uses[name], remedy))
    raise_any(problems)
    used = _behind(uses, offered) | declared
    return program._replace(
        rules=tuple(it for it in program.rules if not it.origin.library or it.head.relation in used)
    )


def _behind(names: Iterable[str], offered: Mapping[str, list[Rule]]) -> set[str]:
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += (written(atom.relation) for rule in offered.get(name, ()) for atom in atoms(rule.body))
    return found


def _clash(rule: Rule, offered: Mapping[str, list[Rule]]) -> Diagnostic:
    name = rule.head.relation
    message = f"`{name}` is already defined by library `{offered[name][0].origin.library}`"
    return Diagnostic("declared-twice", message, rule.head.span, "give your relation another name")
