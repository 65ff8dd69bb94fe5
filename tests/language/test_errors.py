"""Whole messages, as errors.txt pins them, and clean errors for whatever else is typed."""

import re
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from generate import generate
from helpers import seeds
from test_meaning import CASES

from lemmasql.analysis.analyse import analyse
from lemmasql.engine.options import Options
from lemmasql.errors import Error, RuleError
from lemmasql.job import Job
from lemmasql.syntax.parse import parse
from lemmasql.syntax.show import show_value

STORIES = [story.split("\n---\n") for story in (Path(__file__).parent / "errors.txt").read_text().split("\n===\n")]
TOKEN = re.compile(r'"[^"]*"|[\d.]*\d|\w+|:-|\S')


def report(rules):
    try:
        job = Job(parse(rules), options=Options(threads=1, recursion_limit=100))
        return "\n\n".join(map(str, [*job.logic.warnings, *job.evaluate().warnings]))
    except Error as error:
        return str(error)


@pytest.mark.parametrize(("rules", "message"), STORIES, ids=[rules[:40] for rules, _ in STORIES])
def test_message(rules, message):
    assert report(rules) == message.rstrip("\n")


def mutated(seed):
    rng, programs = Random(seed), [rules for rules, _ in CASES.values()]
    tokens = TOKEN.findall(generate(seed).rules_text() if seed % 8 == 0 else rng.choice(programs))
    donor = TOKEN.findall(rng.choice(programs))
    for _ in range(rng.choice([1, 1, 1, 2])):
        at = rng.randrange(len(tokens))
        alike = [token for token in donor if token[0].isalnum() == tokens[at][0].isalnum()]
        tokens[at : at + rng.choice([0, 1, 1, 1, 2])] = rng.choices(alike or donor, k=rng.choice([0, 1, 1, 1]))
    return " ".join(tokens).replace("! =", "!=").replace("< =", "<=").replace(". .", "..")


@pytest.mark.slow
def test_mutated_programs_run_or_fail_cleanly():
    accepted = 0
    for rules in map(mutated, seeds(1000)):
        with suppress(RuleError):
            analyse(parse(rules))
            accepted += 1
            assert "10000000000000" in rules or "[internal]" not in report(rules), rules
    assert accepted > 20


@pytest.mark.parametrize("value", ["a", "not", "A b", '"\\', "\x1b\b\n", "“é”", r"\d\u0041", -1, True, None])
def test_a_shown_value_reads_back(value):
    assert parse(f"p({show_value(value)}).").rules[0].head.args[0].value == value


@pytest.mark.parametrize(
    "term", ["(" * 5000 + "X" + ")" * 5000, "-" * 5000 + "X", "not " * 5000 + "X", "X+" * 5000 + "X"]
)
def test_deep_nesting_runs_or_names_the_limit(term):
    assert report(f"p(1). q(X) :- p(X), X = ({term}).").partition(":")[0] in ("", "error[limit]")
