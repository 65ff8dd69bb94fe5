"""What a script calls the things that it defines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from lemmasql.analysis.logic import Logic
from lemmasql.sql import text
from lemmasql.sql.site import Input
from lemmasql.syntax.names import is_hidden, parent_of, written


def choose_names(logic: Logic, keys: Iterable[str], inputs: Mapping[str, Input], schema: str) -> dict[str, str]:
    """The user's relations keep their names, unless the script reads an existing table of that name."""
    tables = (table for input in inputs.values() for table in input.tables)
    homes = ((), (schema.lower() or "main",))
    taken = sorted({name.lower() for *home, name in tables if tuple(part.lower() for part in home[-1:]) in homes})
    constraints, numbers = {}, Counter[str]()
    for check in logic.checks:
        if check.kind in ("never", "warn"):
            numbers[check.kind] += 1
            constraints[check.relation] = check.origin.label or f"{check.kind}_{numbers[check.kind]}"
    owners = set(map(written, inputs))

    def wanted(key: str) -> str:
        if is_hidden(key):
            return constraints.get(key) or re.sub(r"\W+", "_", _shortened(key)).strip("_")
        return f"{key}_checked" if key in owners and key.lower() in taken else key

    in_order = sorted(keys, key=lambda key: (is_hidden(key), key not in constraints))
    chosen = text.unique([*taken, *map(wanted, in_order)])[len(taken) :]
    return dict(zip(in_order, chosen, strict=True))


def _shortened(key: str) -> str:
    """A name lists all that it was made from. The owner and the last label mostly tell it apart, and else a number."""
    return written(key) + key.removeprefix(parent_of(key))
