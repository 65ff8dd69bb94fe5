"""Soufflé's formats. Its recorded outputs must have the same bytes."""

import gzip
import json

import pytest

from lemmasql.sources import Export, write

SOUFFLE_TYPES = {"int32": "number", "uint32": "unsigned", "float32": "float", "text": "symbol"}
PAIR = "a: int32, b: text"
CASES = [
    (PAIR, '1\t"x" y \n-2\t\n+3\té\\n', {}, {}, '1\t"x" y \n-2\t\n3\té\\n\n'),
    (PAIR, "1\tx\r\n2\ty\n3\ta\rb\n", {}, {}, "1\tx\n2\ty\n3\ta\rb\n"),
    (PAIR, "1\tx\textra\n2\ty\n3\tz\t\tmore\n", {}, {}, "1\tx\n2\ty\n3\tz\n"),
    (PAIR, gzip.compress(b"1\tx\n", mtime=0), {}, {"compress": ""}, "1\tx\n"),
    (PAIR, "a\tb\n1\tx\n", {"headers": "true"}, {"headers": "true", "delimiter": "; "}, "a; b\n1; x\n"),
    (PAIR, "", {}, {"headers": "true"}, "a\tb\n"),
    (PAIR, "x\t9\t1\n", {"columns": "2:0"}, {}, "1\tx\n"),
    (PAIR, "1::x\ty\n", {"delimiter": "::"}, {}, "1\tx\ty\n"),
    (PAIR, "1<--->x\n", {"delimiter": "<--->"}, {}, "1\tx\n"),
    (PAIR, "1,[x,[y,z]]\n", {"delimiter": ","}, {}, "1\t[x,[y,z]]\n"),
    (PAIR, '"1","a,""b"""\n2,""\n', {"rfc4180": "true"}, {"rfc4180": "true"}, '1,"a,\\""b\\"""\n2,""\n'),
    (PAIR, '1, "a"\n2,"b\r\n\nc"\n', {"rfc4180": "true"}, {}, '1\t "a"\n2\tb\r\n\nc\n'),
    ("a: text", "x\n\ny\n", {}, {}, "x\n\ny\n"),
    ("a: uint32", "0b11\n0x1F\n4294967295\n", {}, {}, "3\n31\n4294967295\n"),
    ("a: int32", "-2147483648\n007\n", {}, {}, "-2147483648\n7\n"),
    ("a: float32", "-inf\n1e-5\n0.1\n3\n1e10\n", {}, {}, "-inf\n9.99999975e-06\n0.100000001\n3\n1e+10\n"),
    ("", "()\n", {}, {}, "()\n"),
    ("", "", {}, {}, ""),
]


def lines(path):
    content = path.read_bytes()
    return sorted((gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).decode().split("\n"))


@pytest.mark.parametrize(("declared", "content", "reading", "writing", "expected"), CASES)
def test_facts_in_and_out(read, declared, content, reading, writing, expected):
    read(content, declared, "r.facts", "facts", **reading)
    write(read.connection, [Export("FROM t", read.loaded.columns, read.folder / "ours", "souffle", writing)])
    assert lines(read.folder / "ours") == sorted(expected.split("\n"))


@pytest.mark.parametrize(("declared", "content", "reading", "writing", "expected"), CASES)
def test_souffle_agrees(read, souffle, declared, content, reading, writing, expected):
    def directive(name, options):
        return f".{name} r(IO=file, {', '.join(f'{key}={json.dumps(value)}' for key, value in options.items())})\n"

    attributes = ", ".join(f"{column.name}: {SOUFFLE_TYPES[column.type.kind]}" for column in read.columns(declared))
    read.save("r.facts", content)
    directives = directive("input", reading | {"filename": "r.facts"}) + directive(
        "output", writing | {"filename": "o"}
    )
    read.save("p.dl", f".decl r({attributes})\n{directives}")
    souffle(read.folder, "--no-preprocessor", "p.dl")
    assert lines(read.folder / "o") == sorted(expected.split("\n"))


@pytest.mark.parametrize("declared", ["a: int32, b: int32", "a: text, b: int32", "a: int32, b: uint32"])
@pytest.mark.parametrize("bad", ["1\t1.6", "1\t1e3", "1\t4294967296", "1\t", "1\t2 ", "1\t1_0", "1\tx", "1", "1\t-"])
def test_what_souffle_refuses_is_refused(read, declared, bad):
    assert "r.facts, line 301" in read.error("1\t2\n" * 300 + bad + "\n", declared, "r.facts", "facts")


def test_carriage_returns_alone_do_not_make_one_row(read):
    assert "carriage returns" in read.error("a\tb\rc\td\r", "x: text, y: text", "p.facts")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind", "options"), [("r.facts", "facts", {"rfc4180": "true"}), ("r.csv", "file", {})]
)
def test_quoted_lines_that_look_like_rows_in_a_file_that_threads_share(read, name, kind, options):
    rows = [(number, f"{number},a\n" * (number % 8) + "b") for number in range(300_000)]
    content = "".join(f'{number},"{text}"\n' for number, text in rows)
    declared, header = (PAIR, "") if kind == "facts" else ("a: int, b: text", "a,b\n")
    read.connection.execute("SET threads = 2")
    assert read(header + content, declared, name, kind, **options) == rows
