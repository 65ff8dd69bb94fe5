"""Several steps of a plan as the CTEs of one query."""

from __future__ import annotations

from lemmasql.plan.nodes import Assign, Load, Procedure
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.relations import assign_query, base_query


def single_query(procedure: Procedure, name: str, catalog: Catalog) -> str:
    """For a plan with no recursion, whose inputs are tables of the catalog already."""
    needed, ctes = procedure.logic.needed_for([name]), []
    for step in procedure.steps:
        if isinstance(step, Load | Assign) and step.relation.name in needed and not step.relation.input:
            query = assign_query(step, catalog) if isinstance(step, Assign) else base_query(step.relation, None)
            ctes.append(f"{catalog.tables[step.relation.name]} AS {text.nested(query)}")
    return f"WITH {', '.join(ctes)}\nFROM {catalog.tables[name]}"
