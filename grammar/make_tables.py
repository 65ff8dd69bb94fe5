"""Has Lark work out the LALR tables of each grammar, and saves them beside it. Run `make grammar` after a change.

The tables are shipped, and `syntax/lalr.py` runs them. Building them takes longer than most jobs do, and even importing
Lark to load them would be a tenth of a small one.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from lark import Lark
from lark.parsers.lalr_analysis import Shift

FOLDER = Path(__file__).parent
STARTS = {"lemmasql": ["program", "goal"], "souffle": ["program"]}


def tables_of(name: str) -> str:
    """The JSON for NAME.lark, with one entry on each line. `syntax.lalr.Grammar` says what the parts mean."""
    lark = Lark((FOLDER / f"{name}.lark").read_text(encoding="utf-8"), parser="lalr", start=STARTS[name])
    # This is the order in which Lark's own lexer tries them.
    terminals = sorted(
        lark.terminals, key=lambda each: (-each.priority, -each.pattern.max_width, -len(each.pattern.value), each.name)
    )
    parts = {
        "ignored": [each.pattern.to_regexp() for each in terminals if each.name in lark.ignore_tokens],
        "terminals": [_terminal(each, terminals) for each in terminals if each.name not in lark.ignore_tokens],
        "productions": list(map(_production, lark.rules)),
        **_automaton(lark),
    }
    lines = {key: ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in own) for key, own in parts.items()}
    return "{\n" + ",\n".join(f'"{key}": [\n{entries}\n]' for key, entries in lines.items()) + "\n}\n"


def _terminal(terminal: Any, terminals: list[Any]) -> tuple[str, str, dict[str, str]]:
    pattern = terminal.pattern.to_regexp()
    words = [each for each in terminals if each.pattern.type == "str" and each.priority == terminal.priority]
    keywords = {each.pattern.value: each.name for each in words if re.fullmatch(pattern, each.pattern.value)}
    return terminal.name, pattern, keywords if terminal.pattern.type == "re" else {}


def _production(rule: Any) -> tuple[str, str, str, bool]:
    def fate(symbol: Any) -> str:
        if symbol.is_term:
            return "-" if symbol.filter_out and not rule.options.keep_all_tokens else "+"
        return "*" if symbol.name.startswith("_") else "+"

    fates = iter(map(fate, rule.expansion))
    gaps = rule.options.empty_indices or [False for _ in rule.expansion]
    shape = "".join("0" if is_gap else next(fates) for is_gap in gaps)
    return rule.origin.name, rule.alias or rule.origin.name, shape, rule.options.expand1 and not rule.alias


def _automaton(lark: Any) -> dict[str, list[Any]]:
    """Lark's numbers for states differ from run to run, so we number them in the order in which they are reached."""
    table = lark.parser.parser.parser.parse_table
    order = [table.start_states[start] for start in lark.options.start]
    states = []
    for state in order:  # the loop also visits the states that it appends
        shifts, reductions = {}, defaultdict(list)
        for symbol, (action, target) in sorted(table.states[state].items()):
            if action is Shift:
                order += [] if target in order else [target]
                shifts[symbol] = order.index(target)
            else:
                reductions[lark.rules.index(target)].append(symbol)
        states.append((shifts, [(number, " ".join(symbols)) for number, symbols in reductions.items()]))
    starts = [(start, number, order.index(table.end_states[start])) for number, start in enumerate(lark.options.start)]
    return {"starts": starts, "states": states}


if __name__ == "__main__":
    for grammar in STARTS:
        (FOLDER / f"{grammar}.tables.json").write_text(tables_of(grammar), encoding="utf-8", newline="\n")
