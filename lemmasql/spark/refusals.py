"""Finds what Spark cannot do exactly, before anything runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lemmasql.analysis.functions import signature_of
from lemmasql.analysis.logic import Logic, Relation
from lemmasql.errors import Diagnostic, Span
from lemmasql.rewrite.tidy import drop_idle_checks
from lemmasql.spark.sql.functions import SPARK
from lemmasql.spark.sql.values import Inexact, type_name
from lemmasql.sql.functions.templates import template_of
from lemmasql.syntax.tree import Aggregate, Call, Const, Declaration, Source
from lemmasql.syntax.types import Type, is_structured, parts
from lemmasql.syntax.walk import Node, walk

ON_DUCKDB = "compute this on DuckDB, before or after the job on Spark"
AS_PARQUET = "give Spark Parquet, which `lemmasql run -D DIR --format parquet` can make of any source"
OPTIONS = {
    "parquet": {"format"},
    "csv": {"format", "delimiter", "header", "null", "quote", "footer", "decimal"},
    "facts": {"format", "delimiter", "IO", "filename"},
}
ONLY_VALUES = {"footer": "0", "decimal": "."}


def refusal(what: str, span: Span, remedy: str = "") -> Diagnostic:
    return Diagnostic("not-on-spark", f"{what} cannot run exactly on Spark", span, remedy or ON_DUCKDB)


def refused_rules(logic: Logic) -> list[Diagnostic]:
    """A rule that no output or constraint needs is not run, so it may use anything."""
    logic = drop_idle_checks(logic)
    relations = [logic.relations[name] for name in logic.needed_for(logic.goals)]
    return list(dict.fromkeys(problem for relation in relations for problem in _refused_in(relation)))


def _refused_in(relation: Relation) -> Iterator[Diagnostic]:
    try:
        for column in relation.columns:
            type_name(column.type)
    except Inexact as inexact:
        yield refusal(inexact.what, relation.span, inexact.remedy)
        return
    for rule in relation.rules:
        for node in walk(rule):
            try:
                _try_to_spell(node)
            except Inexact as inexact:
                assert isinstance(node, Call | Const | Aggregate)
                yield refusal(inexact.what, node.span if node.span.text else rule.origin.span, inexact.remedy)


def _try_to_spell(node: Node) -> None:
    if isinstance(node, Const | Aggregate):
        type_name(node.type)
    if isinstance(node, Call):
        try:
            template_of(node, signature_of(node), SPARK)
        except KeyError:
            name = node.function.removeprefix("souffle.").lstrip("#")
            is_overloaded = any(function == node.function for function, _ in SPARK)
            types = ", ".join(str(arg.type.required) for arg in node.args)
            raise Inexact(f"`{name}` of ({types})" if is_overloaded else f"`{name}`") from None


def format_of(source: Source) -> str:
    """A folder, or a pattern with no ending, is taken for Parquet, as Spark itself writes it."""
    if source.kind != "file":
        return source.kind
    ending = source.location.rstrip("/").rpartition("/")[2].lower().removesuffix(".gz").partition(".")[2]
    format = source.options.get("format") or ending.rpartition(".")[2] or "parquet"
    return format if format in ("parquet", "facts", "json", "jsonl", "ndjson", "xlsx", "xls") else "csv"


def refused_sources(declarations: Iterable[Declaration]) -> Iterator[Diagnostic]:
    for declaration in declarations:
        if any(column.numbered or column.locator for column in declaration.columns or ()):
            remedy = "Spark's rows have no order: give the source a column that tells them apart"
            yield refusal(f"numbering the rows of `{declaration.name}`", declaration.span, remedy)
        for column in (own for own in declaration.columns or () if declaration.sources and not _is_readable(own.type)):
            yield refusal(
                f"reading a column of `{column.type.required}`", declaration.span, "read its parts, and build it"
            )
        for source in declaration.sources:
            if problem := _refused_source(source, declaration):
                yield refusal(problem[0], source.span if source.span.text else declaration.span, problem[1])


def _is_readable(type: Type) -> bool:
    return type.kind not in ("variant", "period", "months", "interval") and all(map(_is_readable, parts(type)))


def _refused_source(source: Source, declaration: Declaration) -> tuple[str, str] | None:
    format = format_of(source)
    if source.database or format == "sql":
        return "reading another database or a query", "read it with Spark, and pass the DataFrame or name its table"
    if format not in (*OPTIONS, "table"):
        return f"reading {format.upper()}", AS_PARQUET
    if "**" in source.location:  # Spark would take it for `*`, and leave files out.
        return "a pattern with `**`", "name the folder of a partitioned dataset, or write a `*` for each level"
    for name, value in source.options.items():
        if name not in OPTIONS.get(format, ()) or value != ONLY_VALUES.get(name, value):
            return f"the option `{name}: {value[:20]}`", AS_PARQUET
    if format in ("csv", "facts") and declaration.columns is None:
        return (
            "inferring types from text",
            f"declare its columns, as in `input {declaration.name}(id: int, name: text)`",
        )
    if format in ("csv", "facts") and any(is_structured(column.type) for column in declaration.columns or ()):
        return "reading a list or record from text", AS_PARQUET
    return None
