"""Drops the rules of libraries that a program does not need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from lemmasql.analysis.functions import CONDITIONS
from lemmasql.errors import Diagnostic
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Program, Rule
from lemmasql.syntax.walk import atoms, rename_relations

# A program that is older than one of these relations may have its own of that name, which then wins.
GAINED = {"graph": {f"shortest_{part}" for part in ("path", "edge", "level", "from", "stops")}}


def with_used_libraries(program: Program) -> tuple[Program, dict[str, Diagnostic]]:
    """Also gives the names that a library and the program both define, or that neither does, each with its error.

    A program with no rule or output of its own keeps every library relation whose inputs it defines.
    """
    program = _giving_way(program)
    provided: dict[str, list[Rule]] = defaultdict(list)
    for rule in program.rules:
        if rule.origin.library:
            provided[rule.head.relation].append(rule)
    if not provided:
        return program, {}
    own = [rule for rule in program.rules if not rule.origin.library]
    declared = {declaration.name for declaration in program.declarations}
    defined = {*provided, *declared, *(rule.head.relation for rule in own), *CONDITIONS}
    bodies = (*(rule.body for rule in own if rule.body), *(constraint.body for constraint in program.constraints))
    uses = {written(atom.relation): atom.span for atom in reversed(atoms(bodies))}
    uses |= {output.name: output.span for output in program.outputs}
    if not program.outputs and not any(rule.body for rule in own):
        usual = {name: rules[0] for name, rules in provided.items() if not _is_gained(rules[0])}
        uses |= {name: rule.head.span for name, rule in usual.items() if _reached([name], provided) <= defined}
    reserved = provided.keys() - declared
    errors = {rule.head.relation: _clash(rule, provided) for rule in reversed(own) if rule.head.relation in reserved}
    provided = {name: rules for name, rules in provided.items() if name not in errors}
    for name in sorted(uses.keys() & provided.keys(), key=lambda name: uses[name].start):
        for missing in sorted(_reached([name], provided) - defined - errors.keys()):
            message = (
                f"`{name}` of library `{provided[name][0].origin.library}` reads `{missing}`, which is not defined"
            )
            read = next(
                atom for atom in atoms(tuple(map(tuple, provided.values()))) if written(atom.relation) == missing
            )
            remedy = f"give `{read.span.text}` facts, rules or an `input` line"
            errors[missing] = Diagnostic("unknown-relation", message, uses[name], remedy)
    used = (_reached(uses, provided) | declared) - errors.keys()
    rules = tuple(rule for rule in program.rules if not rule.origin.library or rule.head.relation in used)
    return program._replace(rules=rules), errors


def _is_gained(rule: Rule) -> bool:
    return rule.head.relation.rstrip("_") in GAINED.get(rule.origin.library, ())


def _giving_way(program: Program) -> Program:
    """Where the program has a relation of the same name as a gained one, the library's rules go on under another."""
    gained = {rule.head.relation for rule in program.rules if rule.origin.library and _is_gained(rule)}
    if not gained:
        return program
    own = {rule.head.relation for rule in program.rules if not rule.origin.library}
    own |= {declaration.name for declaration in program.declarations}
    names = {name: name for name in gained & own}
    for name in names:
        while names[name] in own:
            names[name] += "_"
    rules = (rename_relations(rule, names) if rule.origin.library else rule for rule in program.rules)
    return program._replace(rules=tuple(rules))


def _reached(names: Iterable[str], provided: Mapping[str, list[Rule]]) -> set[str]:
    """The named relations, and all that library rules read in order to derive them."""
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += (written(atom.relation) for rule in provided.get(name, ()) for atom in atoms(rule.body))
    return found


def _clash(rule: Rule, provided: Mapping[str, list[Rule]]) -> Diagnostic:
    name = rule.head.relation
    message = f"`{name}` is already defined by library `{provided[name][0].origin.library}`"
    return Diagnostic("declared-twice", message, rule.head.span, "give your relation another name")
