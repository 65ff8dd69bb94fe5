"""Shows what a pass does to a small program. It serves the passes' examples, and whoever writes a new pass."""

from __future__ import annotations

from collections.abc import Callable, Collection
from inspect import signature

from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.logic import Logic
from lemmasql.rewrite.context import LARGE_ROWS, PassContext, Unmeasured
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.parse import parse
from lemmasql.syntax.show import show, with_distinct_names


class _Assumed(Unmeasured):
    empty: Collection[str] = ()

    def rows(self, relation: str) -> int:
        return 0 if relation in self.empty else self.size


def preview(rewrite: Callable[..., Logic | None], text: str, matches: float = 1, empty: Collection[str] = ()) -> None:
    """Print the relations that a pass adds, changes or drops. It may be one for whole programs or for a stratum.

    Every relation is taken to be large, unless it is `empty`, to hold small numbers, and to have so many `matches`.
    """
    before, statistics = analyse(parse(text)), _Assumed(100 * LARGE_ROWS, (0, LARGE_ROWS), matches)
    editor, context, statistics.empty = Editor(before), PassContext(statistics), empty
    if "stratum" in signature(rewrite).parameters:
        for stratum in editor.strata():
            rewrite(stratum, editor, context)
        after = editor.finish()
    else:
        after = rewrite(before, context) or before
    for name, relation in {**before.relations, **after.relations}.items():
        old = before.relations.get(name)
        if name not in after.relations:
            print(f"% {name} is dropped")
        elif not relation.rules:
            print(f"% {name} has no rules\n" if not old or old.rules else "", end="")
        elif not old or old.rules != relation.rules:
            print(*(show(with_distinct_names(rule)) for rule in relation.rules), sep="\n")
        elif old.repeats != relation.repeats:
            print(f"% {name} needs no DISTINCT")
