"""The shipped tables are those of the grammars, and our parser makes of them what Lark's own does."""

import random
import re
from functools import cache
from pathlib import Path

import lark
import pytest
from lemmasql.grammar.make_tables import FOLDER, STARTS, tables_of

from lemmasql.errors import Document
from lemmasql.syntax.lalr import Grammar, Parser, Token, UnexpectedToken

ROOT = Path(__file__).parents[2]
EXAMPLES = {"lemmasql": ROOT / "rules", "souffle": ROOT / "tests/souffle/programs"}
STRAYS = [*'.,(){}[]"@$-\n', "/*", "in", "from", "not", "min", "as", "2024-01-02", "1.5"]


@pytest.mark.parametrize("name", STARTS)
def test_the_tables_are_up_to_date(name):
    is_current = (FOLDER / f"{name}.tables.json").read_text(encoding="utf-8") == tables_of(name)
    assert is_current, "run `make grammar`"


@cache
def parsers(name):
    return Grammar(name), lark.Lark((FOLDER / f"{name}.lark").read_text("utf-8"), parser="lalr", start="program")


def plain(node):
    if isinstance(node, Token):
        return node.type, node.start, node.end
    if isinstance(node, lark.Token):
        return node.type, node.start_pos, node.end_pos
    return node and (str(node.data), *map(plain, node.children))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", STARTS)
def test_trees_and_places_of_errors_are_those_of_lark(name, seed):
    (grammar, oracle), chance = parsers(name), random.Random(seed)
    texts = (path.read_text(encoding="utf-8") for path in sorted(EXAMPLES[name].rglob("*.dl")))
    paragraphs = [paragraph for text in texts for paragraph in text.split("\n\n") if len(paragraph) < 1500]
    outcomes = set()
    for paragraph in chance.choices(paragraphs, k=100):
        words = re.findall(r"\w+|\s+|.", paragraph)
        if chance.random() < 0.6:
            place = chance.randint(0, len(words))
            words[place : place + chance.randint(0, 1)] = [chance.choice(STRAYS)]
        text = "".join(words)
        try:
            expected = plain(oracle.parse(text))
        except lark.UnexpectedInput as error:
            expected = error.pos_in_stream
        try:
            found = plain(Parser(grammar, Document("test", text), "program").run())
        except UnexpectedToken as error:
            found = error.token.start
        assert found == expected, text
        outcomes.add(type(found))
    assert outcomes == {int, tuple}
