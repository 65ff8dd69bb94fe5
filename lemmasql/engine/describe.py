"""What `explain` prints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from textwrap import indent, shorten

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import stratify
from lemmasql.engine.executor import Executor
from lemmasql.engine.profile import profile_rules
from lemmasql.errors import counted
from lemmasql.plan.nodes import Assign, Fixpoint, Load, Procedure, Step, Strategy, Verify
from lemmasql.plan.show import show_heading, show_joins
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.recursion import RecursiveCte
from lemmasql.sql.relations import assign_query, candidates_query
from lemmasql.syntax.show import printable

LONGEST_RULE = 70


def describe_plan(source: Logic, procedure: Procedure, with_sql: bool, executor: Executor | None) -> str:
    """First the user's strata with what was chosen for them, then the steps that they became."""
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    for note in procedure.notes:
        reasons[note.relation][f"{note.choice}: {note.reason}"] = None
    lines = ["Strata"]
    shown = ([relation for relation in stratum.relations if not relation.hidden] for stratum in stratify(source))
    for number, relations in enumerate(filter(None, shown), 1):
        lines += [f"{'' if n else number:>3}  {_signature(relation)}" for n, relation in enumerate(relations)]
        lines += [f"       {reason}" for relation in relations for reason in reasons[relation.name]]
    catalog = Catalog(procedure.logic.relations)
    lines += ["", "Steps"]
    for number, step in enumerate((step for step in procedure.steps if not isinstance(step, Load)), 1):
        lines.append(f"{number:>3}  {show_heading(step)}{_cost(step, executor) if executor else ''}")
        details = [*(() if executor else show_joins(step)), *(_sql(step, catalog) if with_sql else ())]
        lines += [indent(part, " " * 7) for part in details]
    return "\n".join(lines)


def _signature(relation: Relation) -> str:
    columns = ", ".join(f"{column.name}: {column.type}" for column in relation.columns)
    return f"{'input ' if relation.input else ''}{relation.name}({columns})"


def _cost(step: Step, executor: Executor) -> str:
    if isinstance(step, Verify):
        return ""
    names = step.stratum.names
    rows = counted(sum(executor.sizes[name] for name in names), "row")
    return f"; {rows} in {executor.seconds[names[0]] * 1000:,.0f} ms"


def _sql(step: Step, catalog: Catalog) -> Iterator[str]:
    match step:
        case Assign():
            yield f"\n{assign_query(step, catalog)}\n"
        case Fixpoint(strategy=Strategy.CTE):
            yield f"\nWITH RECURSIVE {RecursiveCte(step, catalog).definition()}\n"
        case Fixpoint():
            for relation, seeds, variants in step.merges:
                joins = (*seeds, *variants)
                query = candidates_query(relation, joins, catalog, lambda table: catalog.version(*table))
                yield f"\n-- The candidates for {relation.name}\n{query}\n"


def describe_profile(source: Logic, executor: Executor) -> str:
    costs = sorted(profile_rules(executor, source).items(), key=lambda item: -item[1].seconds)
    rows = [
        (
            str(round(cost.seconds * 1000)),
            str(cost.rows),
            span.place,
            shorten(span.text, LONGEST_RULE, placeholder=" ..."),
        )
        for (span, *_), cost in costs
    ]
    heading = ("ms", "rows", "place", "rule")
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    layout = "{{:>{}}}  {{:>{}}}  {{:{}}}  {{}}".format(*widths)
    lines = (printable(layout.format(*row)) for row in (heading, ["-" * width for width in widths], *rows))
    return "\n".join([f"Rules, of {sum(executor.seconds.values()) * 1000:,.0f} ms in all", *lines])
