"""Finishes a recursion that a loop has nearly completed, as a new recursion over only the rows that are still to come.

The last rounds of a loop find a few rows each, yet each scans all the rows so far. A CTE would hash those only once,
if they were finished relations. So each relation is split in two: the rows `#so_far`, which stay as they are, and the
`#late` ones, which start as the loop's last delta. A derivation is new only if it has a late premise:

    path(X, Z) :- path(X, Y), path(Y, Z).      becomes      found(X, Z) :- late(X, Y), so_far(Y, Z).
                                                            found(X, Z) :- so_far(X, Y), late(Y, Z).
                                                            found(X, Z) :- late(X, Y), late(Y, Z).
                                                            late(X, Z) :- found(X, Z), not so_far(X, Z).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import PassContext, Stop
from lemmasql.rewrite.editor import Editor, aggregating, deriving
from lemmasql.syntax import types
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Not, Origin, Rule, Test
from lemmasql.syntax.walk import fresh, rename_relations

MOST_RULES = 100


def can_resume(stratum: Stratum, context: PassContext) -> bool:
    """Rows with a null would never be found among those so far, and late rows would have no levels."""
    rules = sum(2 ** len(stratum.recursive_positions(rule)) - 1 for rule in stratum.rules)
    has_nulls = any(column.type.nullable for relation in stratum.relations for column in relation.columns)
    only_gains = all(set(relation.folds.values()) <= {"bit_or"} for relation in stratum.relations)
    was_resumed = bool(context.stop and context.stop.last_deltas)
    return only_gains and rules <= MOST_RULES and not (has_nulls or context.levelled or was_resumed)


def resume(stratum: Stratum, stop: Stop, editor: Editor, context: PassContext) -> None:
    late = {name: editor.new_name(name, "late") for name in stratum.names}
    for relation in stratum.relations:
        name, origin = relation.name, Origin(relation.span)
        # A relation that keeps repeats is not read in its own right, so it need not be checked against the old rows.
        found = late[name] if relation.repeats == "keep" else editor.new_name(name, "found")
        rules = [
            deriving(found, mixed) for rule in relation.rules for mixed in _mixed(rule, stratum, late, stop.so_far)
        ]
        seeds = (
            [deriving(late[name], aggregating(relation, stop.last_deltas[name], origin))]
            if name in stop.last_deltas
            else []
        )
        if found != late[name]:
            editor.put(replace(relation, name=found, rules=tuple(rules)))
            rules = [_unless_known(relation, late[name], found, stop.so_far[name])]
        editor.put(replace(relation, name=late[name], rules=(*seeds, *rules), repeats="merge"))
        if name not in context.held.decoders:
            whole = (aggregating(relation, part, origin) for part in (stop.so_far[name], late[name]))
            editor.put(replace(relation, rules=tuple(whole), repeats="merge"))
            context.held.on_demand.add(name)


def _mixed(rule: Rule, stratum: Stratum, late: Mapping[str, str], so_far: Mapping[str, str]) -> Iterator[Rule]:
    positions = stratum.recursive_positions(rule)
    for choice in product((late, so_far), repeat=len(positions)):
        if any(names is late for names in choice):
            versions = dict(zip(positions, choice, strict=True))
            yield replace(
                rule, body=tuple(rename_relations(item, versions.get(n, {})) for n, item in enumerate(rule.body))
            )


def _unless_known(relation: Relation, late: str, found: str, so_far: str) -> Rule:
    args = relation.atom().args
    if not relation.folds:
        return Rule(Atom(late, args), (Atom(found, args), Not((Atom(so_far, args),))), Origin(relation.span))
    (*keys, bits), (old, known, new) = args, (fresh(name, types.BITS) for name in ("Old", "Known", "New"))
    body = (
        Atom(found, args),
        Bind(known, Aggregate("sum", (old,), ((Atom(so_far, (*keys, old)),),), types.BITS)),
        Bind(new, internal_call("#without", bits, known)),
        Test(internal_call("#any_bit", new)),
    )
    return Rule(Atom(late, (*keys, Aggregate("bit_or", (new,), type=types.BITS))), body, Origin(relation.span))
