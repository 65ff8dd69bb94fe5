"""Evidence recall on LoCoMo: the share of a question's gold turns that a query returns, averaged over questions.

Get data/locomo10.json from github.com/snap-research/locomo. Its licence is non-commercial, so it is not shipped.
Only what was said is indexed: speaker, text and photo caption. No generative model runs. The questions are those of
categories 1 to 4, as category 5 has no true answer. The weights were tuned on the first five conversations.
"""

import argparse
import json
import re
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import numpy
from recall import Bm25, CachedEmbedder, print_table, recall

import lemmasql
from lemmasql.memory import Event, Memory
from lemmasql.memory.providers.reranker import DEFAULT_RERANKER
from lemmasql.memory.storage.rows import moment
from lemmasql.memory.words import tokens

CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
PARTS = {"tune": slice(0, 5), "test": slice(5, 10), "all": slice(0, 10)}
NEIGHBOUR_SHARE, LENGTH_WEIGHT = 0.5, 0.3  # the best of those tried on the first five


def events_of(conversation: dict) -> list[Event]:
    events = []
    for session in (key for key in conversation if re.fullmatch(r"session_\d+", key)):
        held = datetime.strptime(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for seq, turn in enumerate(conversation[session], 1):
            photo = f" [shares {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            time = int(held.timestamp() + seq) * 1000
            event = Event(
                source="locomo",
                trace_id=session,
                span_id=turn["dia_id"],
                seq=seq,
                span_kind="agent.turn",
                name="episode",
                text=f"{turn['speaker']}: {turn['text']}{photo}",
                observed_at_unix_ms=time,
                ingested_at_unix_ms=time,
            )
            events.append(event)
    return events


def questions_of(sample: dict, events: list[Event]) -> list[tuple[str, int, set[str]]]:
    """Those that cite a turn which exists, each with its category and gold turns."""
    turns = {event.span_id for event in events}
    cited = (
        {f"D{int(a)}:{int(b)}" for a, b in re.findall(r"D:?(\d+):(\d+)", " ".join(item["evidence"]))}
        for item in sample["qa"]
    )
    return [
        (item["question"], item["category"], gold & turns)
        for item, gold in zip(sample["qa"], cited, strict=True)
        if item["category"] in CATEGORIES and gold & turns
    ]


class Baseline:
    """BM25 on a turn and its date, where a turn also gets half the score of the turns before and after it."""

    def __init__(self, events: list[Event]) -> None:
        dated = [f"{event.text} {moment(event.observed_at_unix_ms):%d %B %Y}".replace(" 0", " ") for event in events]
        self.events, self.index = events, Bm25(dated, LENGTH_WEIGHT)
        self.follows = numpy.array([event.seq > 1 for event in events])[1:]

    def ranked(self, question: str) -> list[Event]:
        own = self.index.scores(question)
        scores = own.copy()
        scores[1:] += NEIGHBOUR_SHARE * own[:-1] * self.follows
        scores[:-1] += NEIGHBOUR_SHARE * own[1:] * self.follows
        return [self.events[n] for n in numpy.argsort(-scores, kind="stable")]


def within(events: list[Event], budget: int) -> list[str]:
    spent = numpy.cumsum([tokens(event.text) for event in events])
    return [event.span_id for event in events[: numpy.searchsorted(spent, budget, side="right")]]


def recalls(ranked: list[str], gold: set[str]) -> list[float]:
    return [recall(ranked[:most], gold) for most in (10, 25, None)]


def scores_of(sample: dict, embedder: CachedEmbedder | None, reranker: str) -> dict[str, list[list[float]]]:
    """The recalls of each question about one conversation, under each row of the table that counts it."""
    events, scores = events_of(sample["conversation"]), defaultdict(list)
    baseline, sixth = Baseline(events), sum(tokens(event.text) for event in events) // 6
    with lemmasql.connect(threads=1) as db:
        memory = Memory(db, embedder=embedder, reranker=reranker)
        memory.ingest(events)
        for question, category, gold in questions_of(sample, events):
            evidence = memory.query(question, max_tokens=sixth).evidence
            found = recalls([item.cited_spans[0].span_id for item in evidence], gold)
            scores["BM25 with neighbours"].append(recalls(within(baseline.ranked(question), sixth), gold))
            for row in ("", f", {CATEGORIES[category]}", f", in {sample['sample_id']}"):
                scores[f"lemmasql{row}"].append(found)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path, help="of locomo10.json")
    parser.add_argument("--part", choices=PARTS, default="test", help="the first five conversations, the last, or all")
    parser.add_argument("--embedder", default="Xenova/all-MiniLM-L6-v2", help="'' to search by words alone")
    parser.add_argument("--reranker", default=DEFAULT_RERANKER, help="'' for none")
    parser.add_argument("--cache", type=Path, help="a file that keeps the vectors, for the next run")
    args = parser.parse_args()
    embedder = CachedEmbedder(args.embedder, args.cache) if args.embedder else None
    scores = defaultdict(list)
    for sample in json.loads(args.path.read_bytes())[PARTS[args.part]]:
        for name, rows in scores_of(sample, embedder, args.reranker if embedder else "").items():
            scores[name] += rows
    print_table(["At 10", "At 25", "In a sixth of the tokens"], scores)


if __name__ == "__main__":
    main()
