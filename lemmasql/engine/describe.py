"""What `explain` prints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from textwrap import indent

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import stratify
from lemmasql.engine.dictionary import adding
from lemmasql.engine.profile import Profiler
from lemmasql.engine.workspace import Workspace
from lemmasql.errors import counted
from lemmasql.plan.nodes import Assign, Fixpoint, Load, Procedure, Step, Strategy
from lemmasql.plan.show import show_heading, show_joins
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.ordered_recursion import OrderedCte
from lemmasql.sql.recursion import RecursiveCte
from lemmasql.sql.relations import assign_query, candidates_query
from lemmasql.syntax.names import Role
from lemmasql.syntax.show import printable

LONGEST_RULE = 70


def describe_plan(source: Logic, procedure: Procedure, with_sql: bool, workspace: Workspace | None = None) -> str:
    """First the user's strata with what was chosen for them, then the steps: after a run, those that it took."""
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    for note in workspace.planner.context.notes if workspace else procedure.notes:
        reasons[note.relation][f"{note.choice}: {note.reason}"] = None
    lines = ["Strata"]
    shown = ([relation for relation in stratum.relations if not relation.hidden] for stratum in stratify(source))
    for number, relations in enumerate(filter(None, shown), 1):
        lines += [f"{'' if n else number:>3}  {_signature(relation)}" for n, relation in enumerate(relations)]
        lines += [f"       {reason}" for relation in relations for reason in reasons[relation.name]]
    catalog = workspace.catalog if workspace else Catalog(procedure.logic.relations)
    steps: list[tuple[Step, str]] = [(step, "") for step in procedure.computations]
    if workspace:
        steps = [
            (step, f"; {counted(rows, 'row')} in {seconds * 1000:,.0f} ms") for step, seconds, rows in workspace.done
        ]
    steps += [(verify, "") for verify in procedure.verifications]
    lines += ["", "Steps"]
    for number, (step, cost) in enumerate((pair for pair in steps if not isinstance(pair[0], Load)), 1):
        lines.append(f"{number:>3}  {show_heading(step)}{cost}")
        details = [*(() if cost and not with_sql else show_joins(step)), *(_sql(step, catalog) if with_sql else ())]
        lines += [indent(part, " " * 7) for part in details]
    return "\n".join(lines)


def _signature(relation: Relation) -> str:
    columns = ", ".join(f"{column.name}: {column.type}" for column in relation.columns)
    return f"{'input ' if relation.input else ''}{relation.name}({columns})"


def _sql(step: Step, catalog: Catalog) -> Iterator[str]:
    match step:
        case Assign(relation) if relation.role is Role.TEXTS:
            yield f"\n{adding(step, catalog)}\n"
        case Assign():
            yield f"\n{assign_query(step, catalog)}\n"
        case Fixpoint(strategy=Strategy.CTE | Strategy.INDEXED):
            yield f"\nWITH RECURSIVE {(OrderedCte if step.is_ordered else RecursiveCte)(step, catalog).definition()}\n"
        case Fixpoint():
            for relation, seeds, variants in step.merges:
                joins = (*seeds, *variants)
                query = candidates_query(relation, joins, catalog, lambda table: catalog.version(*table))
                yield f"\n-- The candidates for {relation.name}\n{query}\n"


def _shortened(rule: str) -> str:
    return rule if len(rule) <= LONGEST_RULE else f"{rule[: LONGEST_RULE - 3]}..."


def describe_profile(source: Logic, workspace: Workspace, profiler: Profiler) -> str:
    """What no rule of the user's accounts for went on loading rows, and on changing their form."""
    rules = ((relation, rule) for relation in source.relations.values() for rule in relation.rules)
    written = {rule.origin for relation, rule in rules if rule.origin.span != relation.span}
    by_rule = profiler.by_rule((step, seconds) for step, seconds, _ in workspace.done)
    costs = sorted(
        ((origin, by_rule[origin]) for origin in by_rule.keys() & written), key=lambda item: -item[1].seconds
    )
    total, in_rules = sum(done.seconds for done in workspace.done), sum(cost.seconds for _, cost in costs)
    rows = [
        (
            str(round(cost.seconds * 1000)),
            str(cost.rows),
            span.place,
            _shortened(" ".join(span.text.split())),
        )
        for (span, *_), cost in costs
    ]
    heading = ("ms", "rows", "place", "rule")
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    layout = "{{:>{}}}  {{:>{}}}  {{:{}}}  {{}}".format(*widths)
    lines = (printable(layout.format(*row)) for row in (heading, ["-" * width for width in widths], *rows))
    rest = f"{(total - in_rules) * 1000:,.0f} ms went on loading, encoding and decoding rows."
    return "\n".join([f"Rules, of {total * 1000:,.0f} ms in all", *lines, rest])
