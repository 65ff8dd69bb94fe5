"""Plans each stratum just before it runs, when the relations that it reads have been computed and can be measured.

The passes of `REFINING` see the stratum in turn. If one changes it, the result may be several strata: a relation of
joined inputs, say, and the recursion that reads it. Each of those goes through the remaining passes and is carried out
before the next is looked at. So no choice rests on an estimate of something that could have been computed first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from lemmasql.analysis.strata import Stratum, components
from lemmasql.plan.nodes import Computation, Fixpoint, Load, Procedure
from lemmasql.plan.planner import plan_stratum
from lemmasql.plan.strategies import choose_strategy
from lemmasql.rewrite.context import Note, PassContext, Statistics, Stop
from lemmasql.rewrite.editor import Editor, aggregating
from lemmasql.rewrite.encode import DICTIONARY, encode_inputs
from lemmasql.rewrite.recipes import REFINING, REFINING_AGAIN, Refinement
from lemmasql.rewrite.resume import can_resume, resume
from lemmasql.syntax.names import Role, role_of, written
from lemmasql.syntax.tree import Origin


class Machine(Statistics, Protocol):
    """Carries steps out, and measures the relations that they made."""

    def carry_out(self, step: Computation) -> Stop | None:
        """Gives a `Stop` if it broke off a recursion that has a `pace`."""

    def has(self, relation: str) -> bool:
        """Whether the relation is computed. If that is under way elsewhere, this waits for it."""

    def bits(self, relation: str) -> int:
        """The number of rows that a packed relation stands for."""


class AdaptivePlanner:
    """`relations` starts as those of the procedure, and changes and grows as strata are refined.

    It is also the `Statistics` of its passes. A relation is computed when they ask about it, unless a twin can tell.
    """

    def __init__(self, procedure: Procedure, forced: Mapping[str, bool], machine: Machine) -> None:
        self.procedure, self.machine, self.relations = procedure, machine, dict(procedure.logic.relations)
        self.context = PassContext(self, forced, procedure.levelled, notes=list(procedure.notes))
        self.held = self.context.held
        self._made: dict[str, set[str]] = {}  # the new relations that came of refining each stratum, by its first
        encode_inputs(Editor(procedure.logic, self.relations), replace(self.context, statistics=machine))

    def solve(self, step: Computation) -> None:
        """Afterwards each of the step's relations is computed, or will be when it is needed."""
        if isinstance(step, Fixpoint) and step.selections:  # Every pass relies on rules having one least model.
            self._carry_out(step)
        elif not isinstance(step, Load):
            self._refine(step.stratum.names, REFINING, self.context)
        elif step.relation.repeats == "refuse":
            self._carry_out(step)

    def leftovers(self, step: Computation) -> set[str]:
        """The hidden relations that were made on the way to a solved step, and that nothing will read again."""
        pending, made, kept = list(step.stratum.names), set[str](), set[str]()
        for name in pending:
            kept.add(name)
            pending += [read for read in self.relations[name].reads if name in self.held.on_demand and read not in kept]
        for name in (pending := list(step.stratum.names)):
            new = self._made.pop(name, set()) - made
            made |= new
            pending += new
        return {name for name in made - kept if role_of(name) in (Role.PART, Role.JOIN) and written(name)}

    def need(self, name: str) -> None:
        if not self.machine.has(name):
            self._carry_out(plan_stratum(Stratum((self.relations[name],))))

    def _refine(self, names: Sequence[str], passes: Sequence[Refinement], context: PassContext) -> None:
        stratum = Stratum(tuple(self.relations[name] for name in names))
        if not names[1:] and (names[0] in self.held.on_demand or not stratum.rules):
            return
        for number, refine in enumerate(passes, 1):
            refine(stratum, editor := Editor(self.procedure.logic, self.relations), context)
            if editor.changed:
                self._refine_each([*names, *editor.changed], passes[number:], context)
                return
        step = plan_stratum(stratum)
        if stop := self._carry_out(choose_strategy(step, context) if isinstance(step, Fixpoint) else step):
            self._plan_again(stratum, stop, context)

    def _refine_each(self, names: Sequence[str], passes: Sequence[Refinement], context: PassContext) -> None:
        members = dict.fromkeys(names)
        self._made.setdefault(names[0], set()).update(members.keys() - self.procedure.logic.relations.keys())
        graph = {name: [read for read in self.relations[name].reads if read in members] for name in members}
        for part in list(components(graph)):
            self._refine(part, passes, context)

    def _plan_again(self, stratum: Stratum, stop: Stop, before: PassContext) -> None:
        """The rows so far are kept, unless they would then lose their levels, or be aggregated a second time."""
        before.notes.append(Note("replan", stratum.relations[0].owner, "it was planned again from the rows so far"))
        self._made.setdefault(stratum.names[0], set()).update(stop.so_far.values(), stop.last_deltas.values())
        editor = Editor(self.procedure.logic, self.relations)
        context = replace(before, stop=stop._replace(attempts=1 + (before.stop.attempts if before.stop else 0)))
        if stop.last_deltas and can_resume(stratum, before):
            resume(stratum, stop, editor, context)
            self._refine_each([*stratum.names, *editor.changed], (), context)
            return
        if not context.levelled and not stratum.accumulates:
            for relation in (relation for relation in stratum.relations if relation.name in stop.so_far):
                seed = aggregating(relation, stop.so_far[relation.name], Origin(relation.span))
                editor.put(relation.with_rules([*relation.rules, seed]))
        self._refine(stratum.names, REFINING_AGAIN, context)

    def _carry_out(self, step: Computation) -> Stop | None:
        first = step.stratum.relations[0]
        for name in [*step.stratum.reads, *([DICTIONARY] if first.role is Role.TEXTS else [])]:
            self.need(name)
        # Another stratum may have needed it too.
        return None if self.machine.has(first.name) else self.machine.carry_out(step)

    def _stand_in(self, name: str) -> str:
        """A computed relation with as many rows, and as many different values in each column."""
        self.need(twin := self.held.coded[name].name if name in self.held.coded else name)
        return twin

    def rows(self, relation: str) -> int:
        """Rules that read an empty relation are dropped, so this gives 0 only for one that is certain to stay empty."""
        if relation == DICTIONARY:  # It may not have been started, and it grows as strata add their texts.
            return max(1, self.machine.rows(relation))
        if relation in self.held.coded:
            return self.rows(self.held.coded[relation].name)
        if relation in self.held.packed:
            self.need(words := self.held.packed[relation].name)
            return self.machine.bits(words)
        if self.relations[relation].rules:
            self.need(relation)
        return self.machine.rows(relation)

    def distinct(self, relation: str, positions: Sequence[int]) -> int:
        return self.machine.distinct(self._stand_in(relation), positions)

    def fan_out(self, relation: str, positions: Sequence[int]) -> float:
        return self.machine.fan_out(self._stand_in(relation), positions)

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        self.need(relation)
        return self.machine.bounds(relation, position)
