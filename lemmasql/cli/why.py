"""The commands that explain: `why`, `why-not` and `graph`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lemmasql.cli.asking import Asking, asking_options
from lemmasql.cli.options import FILE, JobOptions, job_options
from lemmasql.cli.stores import print_result

if TYPE_CHECKING:
    from lemmasql import Database, Proof, RuleFile, WhyNot

PROOF_FORMATS, TABLE_FORMATS = ("tree", "json", "dot", "html"), ("csv", "tsv", "json", "jsonl")
STYLES: dict[str, dict[str, Any]] = {
    "note": {"dim": True},
    "derived": {"bold": True},
    "base": {"fg": "green"},
    "blocker": {"fg": "red", "bold": True},
    "gap": {"italic": True},
    **{kind: {"fg": "cyan"} for kind in ("absence", "total", "alternative", "chain")},
}


def paint(text: str, kind: str) -> str:
    return click.style(text, **STYLES[kind]) if text and kind in STYLES else text


@contextmanager
def _explainer(asking: Asking) -> Iterator[Database | RuleFile]:
    rules, _, _, store, options = asking
    if not rules:
        with store.open(engine=options.engine) as db:
            yield db
    else:
        with options.working_on(rules) as file:
            yield file


@click.command()
@click.argument("fact")
@click.option("--all", "alternatives", is_flag=True, help="Show the other ways in which each fact holds, too.")
@click.option("--confidence", is_flag=True, help="Show the most confident proof, with the confidence of each step.")
@click.option("--full", is_flag=True, help="Show every step of a long chain.")
@click.option(
    "--limit",
    type=click.IntRange(0, 10**15),
    default=50,
    metavar="N",
    help="Solutions of each total, and alternatives of each fact; 0 for all. [default: 50]",
)
@click.option("--table", is_flag=True, help="List the base facts of every row of FACT, which may be a relation's name.")
@click.option("--format", type=click.Choice(list(dict.fromkeys(PROOF_FORMATS + TABLE_FORMATS))), help="[default: tree]")
@asking_options
def why(
    fact: str,
    alternatives: bool,
    confidence: bool,
    full: bool,
    limit: int,
    table: bool,
    format: str | None,
    asking: Asking,
) -> None:
    """Prove FACT by the rules, down to base facts and their sources."""
    if format and format not in (allowed := TABLE_FORMATS if table else PROOF_FORMATS):
        raise click.UsageError(f"{'with' if table else 'without'} --table, the formats are {', '.join(allowed)}")
    if table and (alternatives or confidence):
        raise click.UsageError("--table lists one proof of each row: leave out --all and --confidence")
    if table:
        with _explainer(asking) as explainer:
            result = explainer.base_facts(fact, as_of=asking.as_of, known_at=asking.known_at)
        print_result(result, format)
        return
    with _explainer(asking) as explainer:
        proof = explainer.why(
            fact, as_of=asking.as_of, known_at=asking.known_at, all=alternatives, confidence=confidence, limit=limit
        )
    click.echo(proof.dot() if format == "dot" else _formatted(proof, format) or proof.text(full, paint))


def _formatted(answer: Proof | WhyNot, format: str | None) -> bytes | None:
    """JSON and the page are UTF-8, whatever the terminal's encoding."""
    if format == "json":
        return json.dumps(answer.data(), indent=2, ensure_ascii=False).encode()
    return answer.html().encode() if format == "html" else None


@click.command("why-not")
@click.argument("fact")
@click.option("--depth", type=click.IntRange(1, 30), default=3, help="Levels of missing facts to explain. [default: 3]")
@click.option("--format", type=click.Choice(["tree", "json", "html"]), help="[default: tree]")
@asking_options
def why_not(fact: str, depth: int, format: str | None, asking: Asking) -> None:
    """Show how near each rule comes to giving FACT, and what stops it."""
    with _explainer(asking) as explainer:
        answer = explainer.why_not(fact, as_of=asking.as_of, known_at=asking.known_at, depth=depth)
    click.echo(_formatted(answer, format) or answer.text(paint))


@click.command()
@click.argument("rules", type=FILE)
@click.option("--format", type=click.Choice(["text", "dot", "mermaid"]), help="[default: text on a terminal, else dot]")
@job_options
def graph(rules: Path, format: str | None, options: JobOptions) -> None:
    """Draw the relations of RULES, what each reads, and their strata."""
    with options.working_on(rules) as file:
        picture = file.graph()
    click.echo(getattr(picture, format or ("text" if sys.stdout.isatty() else "dot"))())
