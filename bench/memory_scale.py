"""How a query and a `remember` slow down as one scope grows. Times are those of the processor, on one thread.

The memories are made-up notes on services, with words drawn as unevenly as a language's. One in twenty echoes another.
Embedding 100,000 takes minutes, so `--data` keeps the stores, and an interrupted run goes on where it stopped.
"""

import argparse
import random
import tempfile
import time
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from statistics import median

import lemmasql
from lemmasql.memory import Event, Memory
from lemmasql.memory.providers.embeddings import OnnxEmbedder

KINDS = ("fact", "state", "gotcha", "procedure")
VERBS = ("listens on", "depends on", "logs to", "retries with", "is owned by", "reads from", "times out on")
WORDS = [
    a + b + c
    for a in ("ka", "lo", "mi", "nu", "po", "ra", "si", "tu", "vo", "ze")
    for b in "bdfgklmnprstvz"
    for c in ("ad", "ek", "im", "op", "ul", "ax", "on", "ir", "um", "et")
]
ODDS = list(accumulate(1 / (rank + 10) for rank in range(len(WORDS))))


def note(number: int, revises: bool = False) -> tuple[str, str]:
    """Its kind and text. A revision keeps all but the last words."""
    rng = random.Random(number)
    start, rest = f"svc{number // 5} {'now ' * revises}{rng.choice(VERBS)}", rng.choices(WORDS, cum_weights=ODDS, k=8)
    return rng.choice(KINDS), " ".join(
        [start, *rest[: -2 if revises else None], f"port {rng.randrange(9000) + revises}"]
    )


def event(number: int) -> Event:
    kind, text = note(random.Random(-number).randrange(number), revises=True) if number % 20 == 19 else note(number)
    return Event(
        source="bench",
        trace_id=f"run-{number // 20}",
        span_id=str(number),
        seq=number % 20 + 1,
        span_kind="memory.write",
        name=kind,
        text=text,
        observed_at_unix_ms=1000 * number,
        ingested_at_unix_ms=1000 * number,
    )


def filled(path: Path, size: int, embedder: OnnxEmbedder | None) -> None:
    with lemmasql.connect(path, threads=1) as db:
        memory = Memory(db, embedder=embedder)
        if not memory.stats().ledger_events:
            memory.ingest(map(event, range(size)), project=False)
        started, due = time.process_time(), memory.stats().pending_events
        memory.manage(size)
        if due:
            print(f"`manage` took {time.process_time() - started:.1f} s for {due:,} of {size:,} events")


def timings(path: Path, size: int, runs: int, embedder: OnnxEmbedder | None) -> dict[str, float]:
    """The median milliseconds of each operation."""
    rng, times = random.Random(), defaultdict(list)
    with lemmasql.connect(path, threads=1) as db:
        memory = Memory(db, embedder=embedder)
        for _ in range(runs):
            number = rng.randrange(size)
            question = "Which port does " + " ".join(note(number)[1].split()[:5]) + "?"
            (kind, text), (_, revision) = note(size + rng.randrange(10**9)), note(number, revises=True)
            service, _, denied = note(rng.randrange(size))[1].partition(" ")
            calls = {
                "query": (memory.query, question, {}),
                "remember": (memory.remember, text, {"kind": kind}),
                "remember with a key in use": (memory.remember, revision, {"key": "the same"}),
                "remember a denial": (memory.remember, f"{service} no longer {denied}", {}),
            }
            for name, (call, given, fields) in calls.items():
                started = time.process_time()
                call(given, **fields)
                times[name].append(1000 * (time.process_time() - started))
    return {name: median(taken) for name, taken in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs=2, default=(1000, 100_000), metavar=("SMALL", "LARGE"))
    parser.add_argument("--runs", type=int, default=21, help="of each operation")
    parser.add_argument("--embedder", default="Xenova/all-MiniLM-L6-v2", help="'' to search by words alone")
    parser.add_argument("--data", type=Path, help="a folder that keeps the stores, for the next run")
    args = parser.parse_args()
    embedder = OnnxEmbedder(args.embedder, threads=1) if args.embedder else None
    with tempfile.TemporaryDirectory() as scratch:
        paths = [
            Path(args.data or scratch, f"{'hybrid' if embedder else 'lexical'}-{size}.duckdb") for size in args.sizes
        ]
        for path, size in zip(paths, args.sizes, strict=True):
            filled(path, size, embedder)
        small, large = (timings(*pair, args.runs, embedder) for pair in zip(paths, args.sizes, strict=True))
    print(f"| Operation | {args.sizes[0]:,} | {args.sizes[1]:,} | Ratio |\n|---|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:.0f} ms | {large[name]:.0f} ms | {large[name] / small[name]:.1f} |")


if __name__ == "__main__":
    main()
