"""Shows what a pass does to a small program. It serves the passes' examples, and whoever writes a new pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.logic import Logic
from lemmasql.rewrite.context import LARGE_ROWS, PassContext, Unmeasured
from lemmasql.syntax.names import written
from lemmasql.syntax.parse import parse
from lemmasql.syntax.show import show
from lemmasql.syntax.tree import Rule, Term, Var
from lemmasql.syntax.types import BOUND
from lemmasql.syntax.walk import OURS, ordered_variables, substitute


def preview(rewrite: Callable[[Logic, PassContext], Logic], text: str) -> None:
    """Print the relations that the pass adds, changes or drops, if every input is large and holds small numbers."""
    before = analyse(parse(text))
    after = rewrite(before, PassContext(Unmeasured(LARGE_ROWS, (0, LARGE_ROWS))))
    for name, relation in {**before.relations, **after.relations}.items():
        old = before.relations.get(name)
        if name not in after.relations:
            print(f"% {name} is dropped")
        elif not old or old.rules != relation.rules:
            print(*map(_show_rule, relation.rules), sep="\n")
        elif old.repeats != relation.repeats:
            print(f"% {name} needs no DISTINCT")


def _show_rule(rule: Rule) -> str:
    """Invented variables can look alike, so those that do are numbered."""
    seen, names = Counter[str](), dict[Var, Term]()
    for var in ordered_variables(rule):
        seen[stem := written(var.name).replace(OURS, "T" if var.type == BOUND else "V").capitalize()] += 1
        names[var] = Var(stem if seen[stem] == 1 or stem == "_" else f"{stem}{seen[stem]}")
    return show(substitute(rule, names))
