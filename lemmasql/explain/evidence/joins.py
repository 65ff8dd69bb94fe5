"""Joins a body a few literals at a time, onto solutions that already bind some of its variables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set

from lemmasql.sql.catalog import Catalog
from lemmasql.sql.select import Prior, Select
from lemmasql.syntax.tree import Atom, Bind, Body, Const, Literal, Var
from lemmasql.syntax.walk import bound_variables, variables

PRIOR = '"#prior"'


class Stage:
    """`select` joins the body to the rows of `source`, in which `columns` hold the variables bound so far."""

    def __init__(self, source: str, columns: Mapping[Var, str], body: Body, catalog: Catalog) -> None:
        prior = Prior(f"{source} AS {PRIOR}", {var: f"{PRIOR}.{column}" for var, column in columns.items()})
        self.select = select = Select(body, catalog, prior=prior)
        new = [var for var in bound_variables(body) if var not in columns]
        self.columns = {**columns, **{var: f"v{n}" for n, var in enumerate(new, len(columns))}}
        self.new_items = [f"{select.values[var]} AS {self.columns[var]}" for var in new]


def is_ready(literal: Literal, known: Set[Var], outer: Set[Var]) -> bool:
    """Whether all that it needs is `known`. `outer` has the body's variables, without those local to a subquery."""
    needs = literal.term if isinstance(literal, Bind) else literal
    return isinstance(literal, Atom) or variables(needs) & outer <= known


def next_literal(pending: Sequence[Literal], known: Set[Var], outer: Set[Var]) -> Literal | None:
    """What narrows the solutions most surely: a test that is ready, else the atom with the most given."""

    def merit(literal: Literal) -> tuple[bool, bool, bool, int]:
        if not isinstance(literal, Atom):
            return True, True, not (isinstance(literal, Bind) and literal.each), 0
        given = sum(isinstance(arg, Const) or arg in known for arg in literal.args)
        return given == len(literal.args), bool(variables(literal) & known), bool(given), given - len(literal.args)

    return max((literal for literal in pending if is_ready(literal, known, outer)), key=merit, default=None)


def one_atom_at_a_time(body: Body, given: Iterable[Var]) -> list[Body]:
    known, pending = set(given), list(body)
    outer, stages = known | set(bound_variables(body)), [list[Literal]()]
    while literal := next_literal(pending, known, outer):
        if isinstance(literal, Atom) and stages[-1]:
            stages.append([])
        stages[-1].append(literal)
        pending = [other for other in pending if other is not literal]
        known.update(bound_variables([literal]))
    return list(map(tuple, stages))
