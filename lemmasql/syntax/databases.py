"""Gives a database to the inputs that name no source of their own, as `--in` does."""

from __future__ import annotations

from lemmasql.syntax.tree import Declaration, Program, Source


def reading_from(database: str | None, program: Program) -> Program:
    """
    >>> from lemmasql.syntax.parse import parse
    >>> program = reading_from("shop.db", parse('input a. input b from sql "TABLE c". input d from "d.csv".'))
    >>> [(source.location, source.database) for input in program.declarations for source in input.sources]
    [('a', 'shop.db'), ('TABLE c', 'shop.db'), ('d.csv', '')]
    """
    if not database:
        return program

    def placed(source: Source, declaration: Declaration) -> Source:
        if source.kind == "facts" and not source.options:
            source = Source("table", declaration.name, span=source.span)
        is_unplaced = source.kind in ("table", "sql") and not source.database
        return source._replace(database=database) if is_unplaced else source

    def reading(declaration: Declaration) -> Declaration:
        sources = declaration.sources or (Source("facts", declaration.name),)
        return declaration._replace(sources=tuple(placed(source, declaration) for source in sources))

    return program._replace(declarations=tuple(reading(own) if own.is_input else own for own in program.declarations))
