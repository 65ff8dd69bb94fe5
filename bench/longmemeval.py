"""Evidence recall on LongMemEval-S: the share of a question's gold turns that a query returns, averaged over questions.

The data is that of github.com/xiaowu0162/LongMemEval, as a folder with one JSON file for each question, whose name ends
in the question's id. Every turn of both speakers goes through `remember`, with its session's time and nothing else.
No generative model runs. The last digit of the id picks the part: the weights were tuned on 0 to 3, and 4 to 7 test
them. Other questions, and those with no answer, are not read.
"""

import argparse
import json
import random
import tempfile
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import numpy
from recall import Bm25, CachedEmbedder, print_table, recall

import lemmasql
from lemmasql.memory import Memory
from lemmasql.memory.models import ALL_EVENTS, QueryRequest, RememberRequest
from lemmasql.memory.providers.reranker import DEFAULT_RERANKER
from lemmasql.memory.words import tokens

PARTS = {"tune": "0123", "test": "4567", "all": "01234567"}
DEFAULT_BUDGET = QueryRequest.model_fields["max_tokens"].default
AMPLE_BUDGET = 4000  # has room for ten passages


def unix_ms(written: str) -> int:
    return int(datetime.strptime(written, "%Y/%m/%d (%a) %H:%M").replace(tzinfo=UTC).timestamp()) * 1000


def turns_of(sample: dict) -> tuple[list[RememberRequest], set[int]]:
    """The turns in the order of time, and the positions of the gold ones."""
    turns = sorted(
        (unix_ms(date) + 1000 * step, turn["content"], bool(turn.get("has_answer")))
        for date, session in zip(sample["haystack_dates"], sample["haystack_sessions"], strict=True)
        for step, turn in enumerate(session)
        if turn["content"].strip()
    )
    requests = [
        RememberRequest(text=text, observed_at_unix_ms=time, idempotency_key=str(position))
        for position, (time, text, _) in enumerate(turns)
    ]
    return requests, {position for position, (*_, is_gold) in enumerate(turns) if is_gold}


def by_bm25(question: str, turns: list[RememberRequest]) -> tuple[list[int], list[int]]:
    """Its ranking, and the best whole turns that fit in the default budget."""
    ranked = numpy.argsort(-Bm25([turn.text for turn in turns], 0.75).scores(question), kind="stable").tolist()
    fitting, left = [], DEFAULT_BUDGET
    for position in ranked[:50]:
        if (cost := tokens(turns[position].text)) <= left:
            fitting.append(position)
            left -= cost
    return ranked, fitting


def scores_of(sample: dict, store: Path, embedder: CachedEmbedder | None) -> dict[str, list[float]]:
    turns, gold = turns_of(sample)
    if not gold:
        return {}
    question, found = sample["question"], {"BM25": by_bm25(sample["question"], turns)}
    scope = {"as_of_unix_ms": max(unix_ms(sample["question_date"]), turns[-1].observed_at_unix_ms)}
    with lemmasql.connect(store, threads=1) as db:
        replies = Memory(db, embedder="").remember_all(turns)
        position_of = {reply.event_id: position for position, reply in enumerate(replies)}
        searches = {"lemmasql by words": Memory(db, embedder="")}
        if embedder:
            searches["lemmasql with the embedder"] = Memory(db, embedder=embedder)
            searches["lemmasql with both models"] = Memory(db, embedder=embedder, reranker=DEFAULT_RERANKER)
            searches["lemmasql with the embedder"].manage(ALL_EVENTS)
        for name, memory in searches.items():
            answers = (memory.query(question, scope=scope, max_tokens=most) for most in (AMPLE_BUDGET, DEFAULT_BUDGET))
            found[name] = tuple([position_of[item.event_id] for item in answer.evidence] for answer in answers)
    scores = {}
    for name, (ranked, fitting) in found.items():
        scores[name] = [recall(ranked[:5], gold), recall(ranked[:10], gold), recall(fitting, gold)]
        if sample["question_type"] == "knowledge-update":
            newer = {max(gold)}
            scores[f"{name}, the newer turn of an update"] = [
                recall(part, newer) for part in (ranked[:5], ranked[:10], fitting)
            ]
    return scores


def chosen(folder: Path, part: str, sample: int | None) -> list[Path]:
    """A sample is drawn from all eight digits before the part is picked, so the parts of one sample add up to it."""
    paths = [path for path in folder.glob("*.json") if path.stem[-1] in PARTS["all"]]
    paths.sort(key=lambda path: path.stem.partition("_")[2])
    random.Random(0).shuffle(paths)
    return [path for path in paths[:sample] if path.stem[-1] in PARTS[part]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="of the questions' files")
    parser.add_argument("--part", choices=PARTS, default="test")
    parser.add_argument("--sample", type=int, help="use a seeded sample of this many questions")
    parser.add_argument("--embedder", default="Xenova/all-MiniLM-L6-v2", help="'' to search by words alone")
    parser.add_argument("--data", type=Path, help="a folder that keeps the stores and the vectors, for the next run")
    args = parser.parse_args()
    scores = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(args.data or scratch)
        embedder = CachedEmbedder(args.embedder, data / "vectors.sqlite") if args.embedder else None
        for path in chosen(args.folder, args.part, args.sample):
            for name, row in scores_of(json.loads(path.read_bytes()), data / f"{path.stem}.duckdb", embedder).items():
                scores[name].append(row)
    print_table(["At 5", "At 10", f"In {DEFAULT_BUDGET:,} tokens"], scores)


if __name__ == "__main__":
    main()
