"""What a generated program derives, according to clingo."""

from decimal import Decimal

import clingo
from generate import chain, pair


def expected(program):
    """The rows of each derived relation of a `generate.Program`."""
    control = clingo.Control(["--models=0", "--warn=none"])
    control.add(program.clingo())
    control.ground()
    with control.solve(yield_=True) as models:
        (symbols,) = [model.symbols(atoms=True) for model in models]
    rows = {name: set() for name in program.derived}
    for symbol in symbols:
        if symbol.name in rows:
            rows[symbol.name].add(tuple(map(_decoded, symbol.arguments, program.derived[symbol.name])))
    return rows


def _heads(symbol):
    return [symbol.arguments[0].string, *_heads(symbol.arguments[1])] if symbol.arguments else []


def _decoded(symbol, type):
    if symbol.type == clingo.SymbolType.Function:
        if symbol.name == "pair":
            return pair(symbol.arguments[0].number, symbol.arguments[1].string)
        if symbol.name in ("link", "end"):
            return chain(*_heads(symbol))
        if symbol.name == "cons":
            return (symbol.arguments[0].number, *_decoded(symbol.arguments[1], type))
        return () if symbol.name == "nil" else None
    if symbol.type == clingo.SymbolType.String:
        return symbol.string
    return Decimal(symbol.number).scaleb(-2) if type.startswith("decimal") else symbol.number
