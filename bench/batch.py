"""Whole-process time and peak memory of `lemmasql run` against Soufflé, on equal outputs."""

import argparse
import shlex
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness import LEMMASQL, WORKLOADS, Run, arguments, digests, facts_of, median, souffle_commands, timed


class Case(NamedTuple):
    name: str
    program: Path
    facts: Path
    options: list[str]  # for lemmasql alone


class Answer(NamedTuple):
    """The lines and checksum of each file that a run wrote, and the lines that it printed, sorted."""

    files: dict[str, tuple[int, int]]
    printed: list[bytes]

    @property
    def rows(self) -> int:
        """The rows written, and those that `.printsize` counted."""
        sizes = (line.rpartition(b"\t")[2] for line in self.printed)
        return sum(rows for rows, _ in self.files.values()) + sum(int(size) for size in sizes if size.isdigit())

    def differences(self, other: "Answer") -> list[str]:
        files = [name for name in sorted(self.files | other.files) if self.files.get(name) != other.files.get(name)]
        return files + (["what they print"] if self.printed != other.printed else [])


def workloads(args: argparse.Namespace) -> Iterator[Case]:
    for name in args.only:
        if facts := facts_of(name, args):
            yield Case(name, WORKLOADS / f"{name}.dl", facts, [])


def outside_programs(folders: list[Path]) -> Iterator[Case]:
    """Each folder is that of a program, or holds one folder for each of several."""
    for folder in folders:
        programs = list(folder.glob("program.dl")) or sorted(folder.glob("*/program.dl"))
        if not programs:
            sys.exit(f"there is no program.dl in {folder}, nor in a folder directly under it")
        for program in programs:
            options = program.with_name("options")
            words = shlex.split(options.read_text()) if options.exists() else []
            yield Case(program.parent.resolve().name, program, program.with_name("facts"), words)


def compare(case: Case, args: argparse.Namespace) -> tuple[int, dict[str, Run | None]]:
    """The engines take turns. Gives the rows, and each engine's median, which is None if it ran out of time."""
    limit = ["--memory-limit", args.memory_limit] if args.memory_limit else []
    commands = {"lemmasql": [*LEMMASQL, "run", case.program, f"-j{args.threads}", *limit, *case.options]}
    commands |= {} if args.alone else souffle_commands(case.program, args, compiled=not args.programs)
    runs: dict[str, list[Run]] = {engine: [] for engine in commands}
    answers: dict[str, Answer] = {}
    for _ in range(args.runs):
        for engine in list(runs):
            with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as printed:
                try:
                    runs[engine].append(timed([*commands[engine], "-F", case.facts, "-D", out], args.timeout, printed))
                except TimeoutError:
                    del runs[engine]
                    continue
                if engine not in answers:
                    printed.seek(0)
                    answers[engine] = Answer(digests(Path(out)), sorted(printed.read().splitlines()))
            first = next(iter(answers))
            if differences := answers[engine].differences(answers[first]):
                sys.exit(f"{case.name}: {first} and {engine} Soufflé differ in {', '.join(differences)}")
    rows = max((answer.rows for answer in answers.values()), default=0)
    return rows, {engine: median(runs[engine]) if engine in runs else None for engine in commands}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--memory-limit", help="for lemmasql")
    parser.add_argument("--alone", action="store_true", help="leave Soufflé out")
    parser.add_argument("--programs", nargs="+", type=Path, metavar="FOLDER", help="in place of the workloads")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each run")
    args = parser.parse_args()
    if not shutil.which("souffle"):
        print("souffle is not on PATH, so lemmasql runs alone", file=sys.stderr)
    cases = list(outside_programs(args.programs)) if args.programs else workloads(args)
    engines = {"lemmasql": "lemmasql s", "interpreted": "Soufflé interpreted s"}
    engines |= {} if args.programs else {"compiled": "compiled s"}
    headings = ["Rows", *engines.values(), "Ratio", "lemmasql MB", "Soufflé MB"]
    print("|", " | ".join(["Program" if args.programs else "Workload", *headings]), "|")
    print("|---|" + "--:|" * len(headings))
    ratios, unfinished = [], []
    for case in cases:
        rows, runs = compare(case, args)
        times = {engine: f"{run.seconds:.2f}" if run else f"over {args.timeout:g}" for engine, run in runs.items()}
        ours, peer = runs.pop("lemmasql"), min(filter(None, runs.values()), default=None)
        ratio = ""
        if ours and peer:
            ratios.append(peer.seconds / ours.seconds)
            ratio = f"{ratios[-1]:.2f}"
        elif runs or not ours:
            unfinished.append(case.name)
        memory = [f"{run.megabytes:.0f}" if run else "" for run in (ours, peer)]
        cells = [case.name, f"{rows:,}", *(times.get(engine, "") for engine in engines), ratio, *memory]
        print("|", " | ".join(cells), "|", flush=True)
    if ratios:
        against = "Soufflé's interpreter" if args.programs else "the faster Soufflé"
        print(f"\nAgainst {against}: geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    if unfinished:
        sys.exit(f"Out of time, and so neither compared nor in the mean: {', '.join(unfinished)}")


if __name__ == "__main__":
    main()
