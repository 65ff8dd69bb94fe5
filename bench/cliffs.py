"""The same job written another way should take about as long. Times evaluation alone, without reading and writing."""

import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
from harness import WORKLOADS, arguments, facts_of

from lemmasql.engine.options import Options
from lemmasql.job import Job
from lemmasql.syntax.parse import parse

RULE = re.compile(r"(?m)^(\w+\(.*?\)) :- ([^{\n]*)\.$")
LITERAL = re.compile(r"!?\w+\([^)]*\)|[^ ,][^,]*")
LEFT_RECURSIVE = re.compile(r"(\w+)\((\w), (\w)\) :- \1\(\2, (\w)\), (edge|depends)\(\4, \3\)")
ARGUMENTS = re.compile(r"(?<=\w)\(([^()]*)\)")
KEY = re.compile(r"\b(?!length|cents|day|kilobytes|payments|d:)(\w+): number")


def reverse_atoms(text: str) -> str:
    return RULE.sub(lambda rule: f"{rule[1]} :- {', '.join(reversed(LITERAL.findall(rule[2])))}.", text)


def reverse_rules(text: str) -> str:
    return "\n".join(reversed(text.splitlines()))


def recurse_on_the_right(text: str) -> str:
    return LEFT_RECURSIVE.sub(r"\1(\2, \3) :- \5(\2, \4), \1(\4, \3)", text)


def swap_columns(text: str) -> str:
    return ARGUMENTS.sub(lambda found: f"({', '.join(reversed(found[1].split(', ')))})", text)


def text_keys(text: str) -> str:
    return text if "x < y" in text else KEY.sub(r"\1: symbol", text)  # the order of text is another one


VARIANTS: list[Callable[[str], str]] = [reverse_atoms, reverse_rules, recurse_on_the_right, swap_columns, text_keys]


def swapped_facts(facts: Path, folder: Path) -> Path:
    for path in facts.glob("*.facts"):
        rows = duckdb.read_csv(str(path), delimiter="\t", header=False, all_varchar=True, quotechar="")
        rows.select(*reversed(rows.columns)).write_csv(str(folder / path.name), sep="\t", header=False, quotechar="")
    return folder


def evaluate(text: str, facts: Path, threads: int) -> tuple[float, int]:
    job = Job(parse(text), facts, options=Options(threads))
    job.inputs(job.logic)
    started = time.perf_counter()
    evaluation = job.evaluate(streamed=True)
    seconds = time.perf_counter() - started
    counts = (job.connection.execute(f"SELECT count(*) FROM {evaluation.query(it.name)}") for it in job.logic.outputs)
    return seconds, sum(count.fetchall()[0][0] for count in counts)


def main() -> None:
    args = arguments(__doc__).parse_args()
    print("| Workload | Seconds |", " | ".join(variant.__name__.replace("_", " ") for variant in VARIANTS), "|")
    print("|---|" + "--:|" * (1 + len(VARIANTS)))
    for name in args.only:
        if not (facts := facts_of(name, args)):
            continue
        text, cells = (WORKLOADS / f"{name}.dl").read_text(encoding="utf-8"), []
        runs = [evaluate(text, facts, args.threads) for _ in range(args.runs)]
        usual = statistics.median(seconds for seconds, _ in runs)
        for variant in VARIANTS:
            with tempfile.TemporaryDirectory() as folder:
                its = swapped_facts(facts, Path(folder)) if variant is swap_columns else facts
                others = [evaluate(variant(text), its, args.threads) for _ in range(args.runs) if variant(text) != text]
            assert all(rows == runs[0][1] for _, rows in others), f"{name}: {variant.__name__} changed the result"
            cells.append(f"{statistics.median(seconds for seconds, _ in others) / usual:.2f}" if others else "")
        print(f"| {name} | {usual:.2f} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
