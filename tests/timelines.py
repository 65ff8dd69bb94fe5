"""Generated programs whose facts have intervals, and the timelines that clingo gives them, one instant at a time."""

from collections import defaultdict
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

import generate
from oracle import expected

POINTS = [None, *(datetime(2026, 1, day) for day in range(1, 6)), None]
STRETCHES = range(len(POINTS) - 1)  # stretch n runs from point n to the next


class Dated(NamedTuple):
    """`facts` has, for each temporal input, its rows with the numbers of their two points."""

    program: generate.Program
    facts: dict[str, set[tuple]]

    def rules_text(self):
        lines = self.program.rules_text().splitlines()
        starts = tuple(f"input {name}(" for name in self.facts)
        return "".join(f"{line[:-1]} temporal.\n" if line.startswith(starts) else f"{line}\n" for line in lines)

    def text(self):
        plain = self.program._replace(facts={k: v for k, v in self.program.facts.items() if k not in self.facts})
        dated = (dated_fact(name, *fact) for name, facts in self.facts.items() for fact in sorted(facts, key=repr))
        return self.rules_text() + plain.facts_text() + "".join(f"{fact}.\n" for fact in dated)

    def during(self, stretch):
        held = {
            name: {row for row, start, end in facts if start <= stretch < end} for name, facts in self.facts.items()
        }
        return self.program._replace(facts=self.program.facts | held)

    def expected(self):
        """For each derived relation, its rows with their maximal intervals."""
        stretches = {name: defaultdict(list) for name in self.program.derived}
        for stretch in STRETCHES:
            for name, rows in expected(self.during(stretch)).items():
                for row in rows:
                    stretches[name][row].append(stretch)
        return {name: {(*row, *ends) for row in held for ends in runs(held[row])} for name, held in stretches.items()}


def runs(stretches):
    for _, run in groupby(enumerate(sorted(stretches)), key=lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in run]
        yield POINTS[numbers[0]], POINTS[numbers[-1] + 1]


def dated_fact(name, row, start, end):
    return f"{generate.fact(name, row)} [{POINTS[start] or '...'}, {POINTS[end] or '...'})"


def random_interval(rng):
    start, end = sorted(rng.choices(range(len(POINTS)), [3, 1, 1, 1, 1, 1, 3], k=2))
    return (start, end) if start < end or POINTS[start] else (0, len(POINTS) - 1)


def dated(seed, rng, structured=False):
    """Most inputs are temporal. A row may have intervals that overlap, touch or are empty."""
    program = generate.generate(seed, structured=structured)
    names = [name for name in program.inputs if rng.random() < 0.8]
    rows = {name: sorted(program.facts[name], key=repr) for name in names}
    return Dated(
        program,
        {
            name: {(row, *random_interval(rng)) for row in chosen for _ in range(rng.randint(1, 2))}
            for name, chosen in rows.items()
        },
    )


def with_intervals(relations, program):
    """The rows, with two open ends for those of a relation that is not temporal."""
    return {
        name: {(*row, None, None)[: len(program.derived[name]) + 2] for row in rows} for name, rows in relations.items()
    }
