import gzip
import json
import random
from datetime import date
from decimal import Decimal

import pytest

from lemmasql.errors import DataWarning
from lemmasql.sources.readers import json_documents

SHOP = """{
  "name": "shop",
  "orders": [
    {"id": 1, "ship-to": {"cityName": "Oslo"}, "tags": ["a", "b"],
     "lines": [{"sku": "x", "price": 0.1234567890123456789012}, {"sku": "y", "price": 2}]},
    {"id": 2, "tags": [], "lines": []}
  ],
  "stock": {"part.x": {"count": 5, "bins": {"1A": {"n": 3}, "2B": {"n": 2}}}, "part.y": {"count": 0, "bins": {}}},
  "uses": {"part.x": ["part.y", "part.z"], "part.y": []},
  "returns": [], "refunds": null
}"""


@pytest.fixture
def shop(read):
    read.save("shop.json", SHOP)
    return lambda path, declared=None, **options: read.source("shop.json", declared, path=path, **options)


@pytest.mark.parametrize(
    ("path", "declared", "rows"),
    [
        ("$.orders[*]", "id: int, ship_to_city_name: text?", [(1, "Oslo"), (2, None)]),
        ("$.orders[*]", "n: row, tags: list(text), note: text?", [(1, ["a", "b"], None), (2, [], None)]),
        ("$.orders[?@.id > 1]", "id: int", [(2,)]),
        ("$.orders[0]", "ship_to: text", [('{"cityName":"Oslo"}',)]),
        ("$.orders[0].lines[0]", "price: decimal", [(Decimal("0.1234567890123456789012"),)]),
        (
            "$.orders[*].lines[*]",
            "outer_outer_name: text, outer_id: int, sku: text",
            [("shop", 1, "x"), ("shop", 1, "y")],
        ),
        ("$.orders[*].lines[-1]", "outer_ship_to_city_name: text, sku: text", [("Oslo", "y")]),
        ("$.orders[*].tags[*]", "outer_id: int, tag: text", [(1, "a"), (1, "b")]),
        ("$..lines[?@.price < 1]", "outer_id: int, sku: text", [(1, "x")]),
        ("$..sku", "outer_price: float, sku: text", [(0.12345678901234568, "x"), (2.0, "y")]),
        ("$.stock.*", "part: key, count: int", [("part.x", 5), ("part.y", 0)]),
        ("$.stock.*", "part: key, weight: int?", [("part.x", None), ("part.y", None)]),
        ("$.stock.*.bins.*", "outer_part: key, bin: key, n: int", [("part.x", "1A", 3), ("part.x", "2B", 2)]),
        ("$.uses.*", "part: key, needs: list(text)", [("part.x", ["part.y", "part.z"]), ("part.y", [])]),
        ("$.uses.*[*]", "part: key, need: text", [("part.x", "part.y"), ("part.x", "part.z")]),
        ("$..lines[1]", "at: place, outer_at: place", [("shop.json $.orders[0].lines[1]", "shop.json $.orders[0]")]),
        ("$.orders[*].lines", "lines: list({sku: text})", [([{"sku": "x"}, {"sku": "y"}],), ([],)]),
        ("$", "name: text", [("shop",)]),
        ("$.returns[*]", "id: int, outer_name: text, at: key", []),
        ("$.refunds[*].lines[*]", "id: int", []),
    ],
)
def test_rows_and_columns(shop, path, declared, rows):
    assert shop(path, declared) == rows


def test_columns_are_inferred_from_records_but_not_from_maps(read, shop):
    assert [row[:3] for row in shop("$.orders[*]")] == [(1, "Oslo", ["a", "b"]), (2, None, [])]
    assert read.types == "id: int, ship_to_city_name: text?, tags: list(text), lines: text"
    assert shop("$.stock.*") == [(5, '{"1A":{"n":3},"2B":{"n":2}}'), (0, "{}")]


def test_the_fields_of_a_record_are_matched_as_headers_are(read):
    rows, declared = [*({"to": {}} for _ in range(150)), {"to": {"cityName": "Oslo"}}], "to: {city_name: text?}"
    assert read(json.dumps(rows), declared, "a.json")[-1] == ({"city_name": "Oslo"},)
    assert "does not fit" in read.error(json.dumps([*rows, {"to": {"city-name": "Rome"}}]), declared, "a.json")


def test_a_late_element_decides_the_type_of_a_list(read):
    rows = [*({"a": [], "b": [1], "c": ["7"]} for _ in range(150)), {"a": ["2026-01-02"], "b": [2.5, None], "c": []}]
    found = read(json.dumps(rows), name="a.json", path="$[*]")
    assert found[-1] == ([date(2026, 1, 2)], [Decimal("2.5"), None], [])
    assert read.types == "a: list(date), b: list(decimal(18, 1)), c: list(text)"


@pytest.mark.parametrize(
    ("path", "declared", "expected"),
    [
        (
            "$.order[*]",
            "id: int",
            ["matches nothing", "did you mean `orders`", "`$.orders[*].lines[*]`", "`$.stock.*`"],
        ),
        ("$.orders[*].items[*]", "id: int", ["the keys are `id`, `ship-to`"]),
        ("$.name[0:2]", "id: text", ["matches nothing"]),
        ("orders[*]", "id: int", ["is not a JSONPath: expected `$`"]),
        ("$.orders[", "id: int", ["is not a JSONPath"]),
        ("$.orders", "id: text", ["write `$.orders[*]`"]),
        ("$.stock", "part: key, count: int?", ["no column `count`", "`$.stock.*`"]),
        ("$.*", "id: text", ["$.name is not a JSON object"]),
        ("$.orders[*]", "id: int, lines_sku: text?", ["the path `$.orders[*].lines[*]`"]),
        ("$.orders[*]", "id: int, shp_to_city_name: text?", ["did you mean `ship_to_city_name`"]),
        ("$.orders[*]", "id: int, outer_outer_name: text?", ["that far out"]),
        ("$.orders[*]", "ship_to_city_name: text", ["shop.json, $.orders[1], column `ship_to_city_name` is empty"]),
        ("$.orders[*].lines[*]", "price: int", ["$.orders[0].lines[0], column `price`: `0.1234567890123456789012`"]),
    ],
)
def test_mistakes(read, shop, path, declared, expected):
    error = read.error(path, declared, how=shop)
    assert all(part in error for part in expected), error


def test_what_may_be_absent(read, shop):
    assert shop("$.order[*]", "id: int", optional="true") == []
    with pytest.warns(DataWarning, match="passes the filter"):
        assert shop("$.orders[?@.id == 7]", "id: int") == []
    with pytest.warns(DataWarning, match="has no `retruns`"):
        assert shop("$['orders', 'retruns'][*]", "id: int") == [(1,), (2,)]
    read.save("parts/1.json", '{"id": "a"}')
    read.save("parts/2.json", '{"id": "b", "fixes": [{"in": "2.0"}]}')
    assert read.source("parts/*.json", "outer_id: text, in: text", path="$.fixes[*]") == [("b", "2.0")]
    assert "matches nothing" in read.error("parts/*.json", "in: text", how=read.source, path="$.fix[*]")


LINES = '{"a": {"b": 1.10}, "c": [{"d": "é"}]}\n\n{"a": {}, "c": [{"d": "f"}, {"d": "g"}]}\n'


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.replace("\n", "\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.replace(": ", ":\n"),
        gzip.compress(LINES.encode()),
    ],
    ids=["lines", "bom", "utf-16", "indented", "gzip"],
)
def test_a_path_applies_to_each_document(read, content):
    rows = read(content, "outer_a_b: text?, d: text", "a.jsonl", path="$.c[*]")
    assert rows == [("1.10", "é"), (None, "f"), (None, "g")]
    assert read(content, "a_b: text?", "a.jsonl") == [("1.10",), (None,)]


def test_a_flat_reading_never_misses_a_nested_key(read):
    assert read('[{"a": 1, "b": null}]', "a: int, b_c: int?", "a.json") == [(1, None)]
    script = read.portable
    assert read('[{"a": 1, "b": {"c": 2}}]', "a: int, b_c: int?", "a.json") == [(1, 2)]
    with pytest.raises(Exception, match="has a new key"):
        read.plain.sql(script).fetchall()
    assert "`$.data[*]`" in read.error('{"data": [{"a": 1}]}', "a: int?", "a.json")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"r": [{"a": 1}]}\n{"r": [{"a": "x"}]}', "line 2, $.r[0], column `a`"),
        ('{"r": [{"a": 1}]}\n{"r": [}', "line 2, character 8 is not JSON"),
        ('{"r": [\n{"a": 1},\n{"a": 2', "line 3, character 8 is not JSON"),
        ('{"r": [{"a": 1}], "r": [{"a": 2}]}', "two values for the key `r`"),
        ('{"r": [{"a": 1, "A": 2}]}', "several columns"),
        ('{"r": [{"a": "\\ud800"}]}', "half a character"),
        ('{"r": [{"a": ' + "9".ljust(5000, "9") + "}]}", "thousands of digits"),
        ('{"r": [{"a": ' + "".ljust(101, "[") + "".ljust(101, "]") + "}]}", "more than 100 levels"),
        ('{"r": ' + "".ljust(100_000, "["), "more than 100 levels"),
    ],
    ids=range(9),
)
def test_bad_documents(read, content, expected):
    assert expected in read.error(content, "a: int", "a.json", path="$.r[*]")


@pytest.mark.parametrize("options", [{}, {"path": "$.b"}])
def test_a_deep_document_is_refused_when_its_paths_are_sought(read, options):
    content = '{"a": ' + "".ljust(200, "[") + "".ljust(200, "]") + "}"
    assert "more than 100 levels" in read.error(content, "x: int", "a.json", **options)


def test_the_size_of_a_document_is_limited(read, monkeypatch):
    monkeypatch.setattr(json_documents, "LARGEST_DOCUMENT", 20)
    assert len(read('{"a": 1}\n' * 9, "a: int", "a.jsonl", path="$")) == 9
    assert "has a document of more than" in read.error(SHOP, "name: text", "a.json", path="$")


@pytest.mark.parametrize("seed", range(4))
def test_rows_equal_those_of_plain_loops(read, seed):
    choose = random.Random(seed).choice
    words = ["", "a'b", 'q"\\', "[1]", "null", "é\n", "\U0001f600", "-1.50"]
    document = {
        f"{choose(words)}{n}": {
            "v": {"w": choose(words)},
            "in": [{"x": [choose(words)]} for _ in range(choose([0, 3]))],
        }
        for n in range(20)
    }
    expected = [(key, row["v"]["w"], inner["x"]) for key, row in document.items() for inner in row["in"]]
    declared = "outer_id: key, outer_v_w: text, x: list(text)"
    assert read(json.dumps(document), declared, "a.json", path="$.*.in[*]") == expected


def test_a_repeated_key_loses_no_value_without_a_path_either(read):
    assert "two values for the key `a`" in read.error('{"a": 1}\n{"a": 2, "a": 3}\n', name="d.jsonl")
    assert "two values for the key `a`" in read.error('[{"a": 2, "a": 3}]', "a: int", name="d.json")
    assert read('[{"a": 2, "a": 2}]', "a: int", name="d.json") == [(2,)]
    assert "does not fit" in read.error('[{"r": {"a": 2, "a": 3}}]', "r: {a: int}", name="d.json")
