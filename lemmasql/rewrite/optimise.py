"""The passes of the optimiser, in order."""

from __future__ import annotations

from lemmasql.analysis.logic import Logic
from lemmasql.rewrite.context import Context

PASSES = ()


def optimise(logic: Logic, context: Context) -> Logic:
    for rewrite in PASSES:
        logic = rewrite(logic, context)
    return logic


def prepare_for_script(logic: Logic) -> Logic:
    return logic
