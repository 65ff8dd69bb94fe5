"""Names, types and values as SQL text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from textwrap import wrap

from lemmasql.syntax.tree import Value
from lemmasql.syntax.types import DecimalType, ListType, RecordType, Scalar, Type, VariantType

# DuckDB's keywords, less those that it accepts anywhere as a name. A test compares them with duckdb_keywords().
KEYWORDS = frozenset(
    """
    all analyse analyze and anti any array as asc asof asymmetric at authorization between bigint binary bit boolean
    both by case cast char character check coalesce collate collation column columns concurrently constraint create
    cross dec decimal default deferrable desc describe distinct do else end except exists extract false fetch float
    for foreign freeze from full generated glob group grouping grouping_id having ilike in initially inner inout int
    integer intersect interval into is isnull join lambda lateral leading left like limit map national natural nchar
    none not notnull null nullif numeric offset on only or order out outer overlaps overlay pivot pivot_longer
    pivot_wider placing position positional precision primary qualify real recurring references returning right row
    select semi setof show similar smallint some struct substring summarize symmetric table tablesample then time
    timestamp to trailing treat trim true try_cast tuple union unique unpack unpivot using values varchar variadic
    verbose when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse
    xmlpi xmlroot xmlserialize xmltable
    """.split()  # noqa: SIM905
)
SQL_TYPES = {
    "int": "BIGINT",
    "float": "DOUBLE",
    "text": "VARCHAR",
    "bool": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "bound": "TIMESTAMP",
    "period": "INTERVAL",
    "months": "INTERVAL",
    "interval": "INTERVAL",
    "int32": "INTEGER",
    "uint32": "UINTEGER",
    "float32": "FLOAT",
    "int64": "BIGINT",
    "uint64": "UBIGINT",
    "float64": "DOUBLE",
    "bits": "UBIGINT",
    "null": "VARCHAR",
}
PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")
CONTROL_CHARACTER = re.compile(r"[\0\n\r]")
PUNCTUATION = re.compile(r"""'[^']*'|"[^"]*"|[][(){},]""")
QUOTED = r"""(?:'[^']*')+|(?:"[^"]*")+"""
STRING = re.compile(r"(?:'[^']*')+")
WORD = re.compile(rf"(?:{QUOTED}|\S)+")
PIECE = re.compile(rf"""{QUOTED}|[^'"]+""")
NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
JOINTS = {"AND", "OR", "WHEN", "THEN", "ELSE", "ON", "FROM", "WHERE", "ORDER", "OVER"}
LINE_START = re.compile(r"\n(?=.)")
INDENT = "  "
# A query is indented again by each one around it, so these widths leave room.
WIDEST_LIST, WIDEST_LINE, WIDEST_COMMENT = 90, 110, 140
WIDEST_STATEMENT = 150
SHORT_ITEM = 32
PLACEHOLDER = "holds"  # SQL has no table without columns, so a relation that has none gets this one


def name(text: str) -> str:
    if PLAIN_NAME.fullmatch(text) and text not in KEYWORDS:
        return text
    return '"' + text.replace('"', '""') + '"'


def unique(names: Iterable[str]) -> list[str]:
    """Number the names that SQL, which ignores case, would confuse.

    >>> unique(["edge", "Edge", "edge_2"])
    ['edge', 'Edge_3', 'edge_2']
    """
    wanted = list(names)
    reserved = {text.lower() for text in wanted}
    taken: dict[str, str] = {}
    for text in wanted:
        chosen, number = text, 1
        while chosen.lower() in taken or (number > 1 and chosen.lower() in reserved):
            number += 1
            chosen = f"{text}_{number}"
        taken[chosen.lower()] = chosen
    return list(taken.values())


def type_name(type: Type) -> str:
    match type:
        case Scalar(kind):
            return SQL_TYPES[kind]
        case DecimalType(precision, scale):
            return f"DECIMAL({precision}, {scale})"
        case ListType(element):
            return f"{type_name(element)}[]"
        case RecordType() | VariantType():
            return f"STRUCT({', '.join(f'{name(field)} {type_name(own)}' for field, own in type.fields)})"
    return "JSON"  # a box


def struct(fields: Mapping[str, str]) -> str:
    return f"struct_pack({', '.join(f'{name(field)} := {value}' for field, value in fields.items())})"


def string(text: str) -> str:
    """Control characters are spelt out, so that indenting a query never changes a text in it."""
    quoted = "'" + text.replace("'", "''") + "'"
    spelt = CONTROL_CHARACTER.sub(lambda found: f"', chr({ord(found[0])}), '", quoted)
    return quoted if spelt == quoted else f"concat({spelt})"


def literal(value: Value) -> str:
    """The value in whatever SQL type holds it exactly."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "true" if value else "false"
        case str():
            return string(value)
        case datetime():
            return f"TIMESTAMP '{value}'"
        case date():
            return f"DATE '{value}'"
        case float():
            return f"'{value!r}'::DOUBLE"
        case dict():
            return struct({field: literal(part) for field, part in value.items()})
        case tuple() | list():
            return f"[{', '.join(bare(literal(element)) for element in value)}]"
    return f"({plain(value)})" if value < 0 else plain(value)


def plain(value: Value) -> str:
    """The text that casts to the value."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_plain_part(field)}: {_plain_part(part)}" for field, part in value.items()) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_plain_part, value))}]"
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _plain_part(value: Value) -> str:
    if isinstance(value, str | date):
        return '"' + re.sub(r'["\\]', r"\\\g<0>", str(value)) + '"'
    return "NULL" if value is None else plain(value)


def typed_literal(value: Value, type: Type) -> str:
    if isinstance(value, float) or (isinstance(value, Decimal) and type.kind != "decimal"):
        return f"'{plain(value)}'::{type_name(type)}"
    if isinstance(value, str | bool | date):
        return literal(value)
    return f"{literal(value)}::{type_name(type)}"


def bare(expression: str) -> str:
    """Without parentheses around the whole of it, for a place that needs none.

    >>> bare("(a + b)"), bare("(a) + (b)")
    ('a + b', '(a) + (b)')
    """
    if not expression.startswith("(") or expression[1:].lstrip().startswith(("SELECT", "FROM", "WITH")):
        return expression
    level = 0
    for found in PUNCTUATION.finditer(expression):
        level += NESTING.get(found[0], 0)
        if level == 0 or (level == 1 and found[0] == ","):
            break
    return expression[1:-1] if found.end() == len(expression) else expression


def select(items: Iterable[str], distinct: bool = False) -> str:
    """A select list. If one line would be long, each long item gets a line, and short ones share theirs."""
    keyword, listed = "SELECT DISTINCT" if distinct else "SELECT", list(items) or ["true"]
    if len(together := ", ".join(listed)) <= WIDEST_LIST and "\n" not in together:
        return f"{keyword} {together}"
    lines: list[str] = []
    is_open = False
    for item in listed:
        is_short = len(item) <= SHORT_ITEM
        if is_open and is_short and len(lines[-1]) + len(item) < WIDEST_LIST:
            lines[-1] += f", {item}"
        else:
            lines.append(wrapped(item))
        is_open = is_short
    return f"{keyword}\n" + indented(",\n".join(lines))


def where(conditions: Iterable[str], keyword: str = "WHERE") -> str:
    first, *others = map(wrapped, conditions)
    return "\n".join([f"{keyword} {first}", *(indented(f"AND {other}") for other in others)])


def wrapped(expression: str, width: int = WIDEST_LINE) -> str:
    """The expression, with each long line broken at its outermost spaces. It must hold no comment.

    SQL reads two quoted texts as one if only a line break stands between them, so a long text is broken too.

    >>> print(wrapped("coalesce(first + second, 'a text that is far too long for a line')", 24))
    coalesce(first + second,
      'a text that is far too'
      ' long for a line')
    """
    if len(expression) <= width:
        return expression
    lines = (line if len(line) <= width else _broken(line, width) for line in expression.split("\n"))
    return "\n".join(lines)


def _broken(line: str, width: int) -> str:
    margin = line[: len(line) - len(line.lstrip())]
    lines: list[str] = []
    words: list[tuple[str, int]] = []  # Each word of the open line has the number of brackets around its start.

    def close(count: int) -> None:
        lines.append(" ".join(word for word, _ in words[:count]))
        del words[:count]

    def awkwardness(position: int) -> tuple[bool, int, bool, int]:
        """A break before this word is best late in the line, in few brackets, and between two clauses."""
        is_early = sum(len(word) + 1 for word, _ in words[:position]) < width // 3
        is_joint = words[position - 1][0].endswith(",") or words[position][0] in JOINTS
        return is_early, words[position][1], not is_joint, -position

    depth = 0
    for word in WORD.findall(line):
        *whole_lines, last = _in_parts(word, width)
        for part in whole_lines:
            if words:
                close(len(words))
            lines.append(part)
        words.append((last, depth))
        depth += sum(NESTING.get(mark, 0) for mark in PUNCTUATION.findall(word))
        while len(words) > 1 and sum(len(word) + 1 for word, _ in words) > width + 1:
            close(min(range(1, len(words)), key=awkwardness))
    close(len(words))
    return margin + f"\n{margin}{INDENT}".join(lines)


def _in_parts(word: str, width: int) -> list[str]:
    """A word that holds a long text, cut inside that text."""
    if len(word) <= width:
        return [word]
    parts, chunk = [""], f"(?:''|[^']{{1,2}}){{1,{width // 2 - 1}}}"  # A doubled quote is never cut in two.
    for piece in PIECE.findall(word):
        if piece.startswith("'") and len(parts[-1]) + len(piece) > width and len(piece) > 2:
            first, *others = (f"'{part}'" for part in re.findall(chunk, piece[1:-1]))
            parts[-1] += first
            parts += others
        else:
            parts[-1] += piece
    return parts


def comment(text: str) -> str:
    lines = (part for line in text.replace("\0", " ").splitlines() for part in wrap(line, WIDEST_COMMENT) or [""])
    return "\n".join(f"-- {line}".rstrip() for line in lines)


def indented(lines: str) -> str:
    return INDENT + LINE_START.sub(f"\n{INDENT}", lines)


def nested(query: str) -> str:
    return f"(\n{indented(query)}\n)"


def enclosed(query: str) -> str:
    """In parentheses, and on one line if it has only one."""
    return nested(query) if "\n" in query else f"({query})"


def commenting(kind: str, name: str, comment: str) -> str:
    """The statement that gives a view or a table its comment, as one line."""
    line = " ".join(comment.replace("\0", " ").split())
    return wrapped(f"COMMENT ON {kind} {name} IS {string(line)};", WIDEST_STATEMENT)


def concatenated(*texts: str) -> str:
    """Texts joined with `||`, of which neighbouring constants become one.

    >>> concatenated("'a'", "' is '", "value")
    "'a is ' || value"
    """
    return " || ".join(merged_texts(texts))


def merged_texts(texts: Sequence[str]) -> list[str]:
    merged = [texts[0]]
    for text in texts[1:]:
        if STRING.fullmatch(merged[-1]) and STRING.fullmatch(text):
            merged[-1] = merged[-1][:-1] + text[1:]
        else:
            merged.append(text)
    return merged
