"""Shows what a pass does to a small program. It serves the passes' examples, and whoever writes a new pass."""

from __future__ import annotations

from collections.abc import Callable

from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.logic import Logic
from lemmasql.rewrite.context import LARGE_ROWS, PassContext, Unmeasured
from lemmasql.syntax.parse import parse
from lemmasql.syntax.show import show, with_distinct_names


def preview(rewrite: Callable[[Logic, PassContext], Logic], text: str) -> None:
    """Print the relations that the pass adds, changes or drops, if every input is large and holds small numbers."""
    before = analyse(parse(text))
    after = rewrite(before, PassContext(Unmeasured(LARGE_ROWS, (0, LARGE_ROWS))))
    for name, relation in {**before.relations, **after.relations}.items():
        old = before.relations.get(name)
        if name not in after.relations:
            print(f"% {name} is dropped")
        elif not old or old.rules != relation.rules:
            print(*(show(with_distinct_names(rule)) for rule in relation.rules), sep="\n")
        elif old.repeats != relation.repeats:
            print(f"% {name} needs no DISTINCT")
