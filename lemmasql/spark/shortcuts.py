"""Makes a deep recursion take many steps in each round.

    reach(Y) :- reach(X), edge(X, Y).

Along a chain of 1,000 edges this takes 1,000 rounds, each of which costs a job however few rows it has. But the rule
gives the same result with any shortcuts added to `edge`. Joining `edge` with itself doubles the length of a step, so
five such joins leave about 30 rounds. The price is that a row is derived more often, so we go on doubling only while a
round has few rows.
"""

from __future__ import annotations

from lemmasql.analysis.logic import IDEMPOTENT
from lemmasql.analysis.strata import Stratum
from lemmasql.spark.session import SHARE_FROM, Session, Stored
from lemmasql.syntax.tree import Atom, Rule, Var
from lemmasql.syntax.walk import atoms, contributed

FIRST_ROUND = 12  # Most recursions end before a shortcut would repay the jobs that make it.


def step_relations(stratum: Stratum) -> list[str]:
    """The finished relations that the recursive rules use only to move one column of a row along."""
    if not all(IDEMPOTENT.issuperset(relation.folds.values()) for relation in stratum.relations):
        return []
    recursive = [rule for rule in stratum.rules if stratum.recursive_positions(rule)]
    readers = {
        name: [rule for rule in recursive if name in [own.relation for own in atoms(rule.body)]]
        for name in stratum.reads
    }
    return [name for name, rules in readers.items() if rules and all(map(_takes_one_step, rules))]


def _takes_one_step(rule: Rule) -> bool:
    match sorted(rule.body, key=lambda literal: getattr(literal, "relation", "") != rule.head.relation):
        case [Atom(name, row), Atom(other, (Var() as one, Var() as two))] if name == rule.head.relation != other:
            pairs = zip(row, rule.head.args, strict=True)
            changed = [(before, after) for before, after in pairs if before != contributed(after)]
            is_alike = one.type.required == two.type.required and row.count(one) + row.count(two) == 1
            return is_alike and changed in ([(one, two)], [(two, one)])
    return False


def doubled(session: Session, steps: Stored, columns: list[str], delta_rows: int) -> Stored | None:
    """The steps together with each two of them in a row, unless that or the next round would be much work."""
    if steps.rows >= SHARE_FROM:
        return None
    start, end = columns
    starts, ends = (f"(SELECT {name} AS node, count(*) AS n FROM {steps.view} GROUP BY 1)" for name in columns)
    sizes = f"SELECT sum(starts.n * ends.n::DOUBLE), count(*) FROM {starts} AS starts JOIN {ends} AS ends USING (node)"
    pairs, nodes = session.row(sizes)
    # Twice the steps give twice the delta, and each of its rows has twice the steps to take.
    if not pairs or max(pairs, 4 * delta_rows * steps.rows / nodes) >= SHARE_FROM:
        return None
    twice = (
        f"SELECT one.{start}, two.{end} FROM {steps.view} AS one JOIN {steps.view} AS two ON one.{end} = two.{start}"
    )
    query = f"SELECT {start}, {end} FROM {steps.view} UNION {twice}"
    return session.counted(session.store(query, is_single=True, factors=2 * steps.factors))
