"""Whole-process time and peak memory of `lemmasql run` against Soufflé, on equal outputs."""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from harness import LEMMASQL, WORKLOADS, Run, arguments, digests, facts_of, median, souffle_commands, timed


def compare(program: Path, facts: Path, args: argparse.Namespace) -> tuple[int, dict[str, Run]]:
    """The engines take turns. Gives the rows written, and each engine's median."""
    limit = ["--memory-limit", args.memory_limit] if args.memory_limit else []
    commands = {"lemmasql": [*LEMMASQL, "run", program, f"-j{args.threads}", *limit]}
    commands |= {} if args.alone else souffle_commands(program, args)
    runs: dict[str, list[Run]] = {engine: [] for engine in commands}
    outputs = {}
    for _ in range(args.runs):
        for engine, command in commands.items():
            with tempfile.TemporaryDirectory() as out:
                runs[engine].append(timed([*command, "-F", facts, "-D", out]))
                outputs[engine] = outputs.get(engine) or digests(Path(out))
            if outputs[engine] != outputs["lemmasql"]:
                sys.exit(f"{program.stem}: lemmasql wrote {outputs['lemmasql']}, {engine} Soufflé {outputs[engine]}")
    return sum(rows for rows, _ in outputs["lemmasql"].values()), {name: median(its) for name, its in runs.items()}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--memory-limit", help="for lemmasql")
    parser.add_argument("--alone", action="store_true", help="leave Soufflé out")
    parser.add_argument("--program", nargs=2, type=Path, metavar=("FILE", "FACTS"), help="in place of the workloads")
    args = parser.parse_args()
    if not shutil.which("souffle"):
        print("souffle is not on PATH, so lemmasql runs alone", file=sys.stderr)
    cases = [args.program] if args.program else ((WORKLOADS / f"{name}.dl", facts_of(name, args)) for name in args.only)
    print("| Workload | Rows | lemmasql s | Soufflé interpreted s | compiled s | Ratio | lemmasql MB | Soufflé MB |")
    print("|---|" + "--:|" * 7)
    ratios = []
    for program, facts in (case for case in cases if case[1]):
        rows, runs = compare(program, facts, args)
        times = [
            f"{runs[name].seconds:.2f}" if name in runs else "" for name in ("lemmasql", "interpreted", "compiled")
        ]
        ours, peer = runs.pop("lemmasql"), min(runs.values(), default=None)
        ratios += [peer.seconds / ours.seconds] if peer else []
        rest = [f"{ratios[-1]:.1f}" if peer else "", f"{ours.megabytes:.0f}", f"{peer.megabytes:.0f}" if peer else ""]
        print("|", " | ".join([program.stem, f"{rows:,}", *times, *rest]), "|", flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nAgainst the faster Soufflé: geometric mean {mean:.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
