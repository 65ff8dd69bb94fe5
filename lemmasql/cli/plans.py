"""What `explain` prints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from textwrap import indent, shorten

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.strata import stratify
from lemmasql.cli.terminal import format_table
from lemmasql.engine.evaluate import Evaluation
from lemmasql.engine.plan import Plan, Step
from lemmasql.engine.profile import profile_rules
from lemmasql.errors import counted
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.recursion import RecursiveCte
from lemmasql.sql.relations import derived_query, rule_select
from lemmasql.syntax.show import show

STRATEGIES = {"query": "one query", "cte": "a recursive CTE", "loop": "a loop over tables"}
LONGEST_RULE = 70


def describe_plan(plan: Plan, with_sql: bool, evaluation: Evaluation | None) -> str:
    """First the user's strata with what was chosen for them, then the steps that they became."""
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    for note in plan.context.notes:
        reasons[note.relation][f"{note.choice}: {note.reason}"] = None
    lines = ["Strata"]
    shown = ([it for it in stratum.relations if not it.hidden] for stratum in stratify(plan.source))
    for number, relations in enumerate(filter(None, shown), 1):
        lines += [f"{number if it is relations[0] else '':>3}  {_signature(it)}" for it in relations]
        lines += [f"       {reason}" for relation in relations for reason in reasons[relation.name]]
    catalog = Catalog(plan.logic.relations)
    lines += ["", "Steps"]
    for number, step in enumerate((step for step in plan.steps if step.strategy != "base"), 1):
        lines.append(f"{number:>3}  {_heading(step, evaluation)}")
        lines += [indent(part, " " * 7) for part in _sql(step, catalog)] if with_sql else []
    return "\n".join(lines)


def _signature(relation: Relation) -> str:
    columns = ", ".join(f"{column.name}: {column.type}" for column in relation.columns)
    return f"{'input ' * bool(relation.input)}{relation.name}({columns})"


def _heading(step: Step, evaluation: Evaluation | None) -> str:
    names = step.stratum.names
    heading = f"{', '.join(names)}: {STRATEGIES[step.strategy]}{', in parts' * step.parallel}"
    if not evaluation:
        return heading
    rows = counted(sum(evaluation.sizes[name] for name in names), "row")
    return f"{heading}; {rows} in {evaluation.seconds[names[0]] * 1000:,.0f} ms"


def _sql(step: Step, catalog: Catalog) -> Iterator[str]:
    match step.strategy:
        case "query":
            yield derived_query(step.stratum.relations[0], catalog)
        case "cte":
            yield f"WITH RECURSIVE {RecursiveCte(step.stratum, catalog).definition()}"
        case _:
            yield from (f"-- {show(rule)}\n{rule_select(rule, catalog)}" for rule in step.stratum.rules)
    yield ""


def describe_profile(evaluation: Evaluation) -> str:
    def shortened(text: str) -> str:
        return shorten(text, LONGEST_RULE, placeholder=" ...")

    costs = sorted(profile_rules(evaluation).items(), key=lambda item: -item[1].seconds)
    rows = [(round(cost.seconds * 1000), cost.rows, it.span.place, shortened(it.span.text)) for it, cost in costs]
    total = f"Rules, of {sum(evaluation.seconds.values()) * 1000:,.0f} ms in all"
    return f"{total}\n{format_table(['ms', 'rows', 'place', 'rule'], rows)}"
