"""Which relations read which, and the strata that they fall into."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.names import as_head_aggregate
from lemmasql.analysis.strata import components
from lemmasql.explain.formats.dot import digraph, label
from lemmasql.syntax.names import is_hidden, written
from lemmasql.syntax.tree import Aggregate, Atom, Not, Program, Rank
from lemmasql.syntax.walk import Node, children, walk

Reading = Literal["", "not", "aggregate"]
DOT_STYLES = {
    "": "",
    "not": ' [label="not", style=dashed, color="#b3261e"]',
    "aggregate": ' [label="aggregate", style=bold]',
}
MERMAID_ARROWS = {"": "-->", "not": "-. not .->", "aggregate": "== aggregate ==>"}


class Edge(NamedTuple):
    read: str
    how: Reading


class Graph(NamedTuple):
    """Stratum 0 has the relations with no rules. Each later one reads only itself and those before it."""

    reads: dict[str, list[Edge]]
    strata: list[list[str]]

    def groups(self) -> Iterator[tuple[int, str, list[str]]]:
        """The number, title and relations of each stratum that has any."""
        for number, stratum in enumerate(self.strata):
            is_recursive = any(edge.read in stratum for name in stratum for edge in self.reads[name])
            title = f"stratum {number}, recursive" if is_recursive else f"stratum {number}"
            if stratum:
                yield number, title if number else "base facts", stratum

    def text(self) -> str:
        lines = []
        for _, title, stratum in self.groups():
            lines.append(title)
            for name in stratum:
                reads = ", ".join(f"{how} {read}".strip() for read, how in self.reads[name])
                lines.append(f"  {name} <- {reads}" if reads else f"  {name}")
        return "\n".join(lines)

    def dot(self) -> str:
        ids, statements = self._ids(), ["rankdir=LR;"]
        for number, title, stratum in self.groups():
            nodes = " ".join(f"{ids[name]} [{label(name)}];" for name in stratum)
            statements.append(f'subgraph cluster{number} {{ {label(title)}; color="#bbbbbb"; {nodes} }}')
        edges = (f"{ids[read]} -> {ids[name]}{DOT_STYLES[how]};" for name in ids for read, how in self.reads[name])
        return digraph("rules", [*statements, *edges])

    def mermaid(self) -> str:
        ids, lines = self._ids(), []
        for number, title, stratum in self.groups():
            nodes = (f'  {ids[name]}["{_entities(name)}"]' for name in stratum)
            lines += [f'subgraph s{number} ["{title}"]', *nodes, "end"]
        lines += (f"{ids[read]} {MERMAID_ARROWS[how]} {ids[name]}" for name in ids for read, how in self.reads[name])
        return "\n  ".join(["flowchart LR", *lines])

    def _ids(self) -> dict[str, str]:
        return {name: f"n{number}" for number, name in enumerate(self.reads)}


def _entities(name: str) -> str:
    return "".join(char if char.isalnum() or char in "_ ." else f"#{ord(char)};" for char in name)


def dependencies(program: Program, logic: Logic) -> Graph:
    """From the rules as written, so that it shows no hidden relation. A constraint counts as a relation."""
    reads: dict[str, dict[Edge, None]] = {name: {} for name in logic.relations if not is_hidden(name)}
    derived = set()
    for rule in (rule for rule in program.rules if rule.body and written(rule.head.relation) in reads):
        name = written(rule.head.relation)
        is_total = any(isinstance(arg, Aggregate) and not arg.bodies for arg in map(as_head_aggregate, rule.head.args))
        is_ranked = any(isinstance(node, Rank) for node in walk(rule))
        derived.add(name)
        for read, how in _edges((*rule.body, *rule.head.args), "aggregate" if is_total or is_ranked else ""):
            is_plumbing = written(read) == name and (is_hidden(read) or is_hidden(rule.head.relation))
            reads[name] |= {Edge(written(read), how): None} if written(read) in reads and not is_plumbing else {}
    for severity, body, origin in program.constraints:
        derived.add(name := f"{severity} {origin.label or origin.span.place}")
        reads.setdefault(name, {}).update({edge: None for edge in _edges(body, "") if edge.read in reads})
    ordered = components({name: [edge.read for edge in edges] for name, edges in reads.items()})
    strata = [[name for name in reads if name not in derived], *(names for names in ordered if names[0] in derived)]
    return Graph({name: list(edges) for name, edges in reads.items()}, strata)


def _edges(node: Node, how: Reading) -> Iterator[Edge]:
    if isinstance(node, Atom):
        yield Edge(node.relation, how)
    inner: Reading = "not" if isinstance(node, Not) else "aggregate" if isinstance(node, Aggregate) else how
    for child in children(node):
        yield from _edges(child, inner)
