"""A proof as a Graphviz graph, in which each fact appears once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from lemmasql.errors import counted
from lemmasql.explain.formats.outline import citation_text, rule_name
from lemmasql.explain.steps import Absence, Part, Step, Total
from lemmasql.syntax.show import printable, show_value

PREAMBLE = (
    'node [shape=box, style=rounded, fontname="Helvetica", fontsize=11];',
    'edge [fontname="Helvetica", fontsize=9];',
)


def label(*lines: str) -> str:
    """Graphviz reads backslashes and entities in a label, so both are escaped."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    escaped = (printable(line).translate(escapes) for line in lines if line)
    return 'label="' + "\\n".join(escaped) + '"'


def digraph(name: str, statements: Sequence[str]) -> str:
    return "\n".join([f"digraph {name} {{", *(f"  {line}" for line in (*PREAMBLE, *statements)), "}"])


def proof_dot(root: Step) -> str:
    names = {step: f"n{number}" for number, step in enumerate(root.steps())}
    statements = ["rankdir=BT;"]
    for step, name in names.items():
        notes = [rule_name(step.rule)] if step.rule else map(citation_text, step.sources)
        confidence = f"confidence {step.confidence:.4g}" if step.confidence is not None and step.rule else ""
        style = "" if step.rule else ', style=filled, fillcolor="#e3f1e3"'
        statements.append(f"{name} [{label(step.fact, *notes, confidence)}{style}];")
        statements += _parts(step.parts, name, names)
        statements += (f"{names[other]} -> {name} [{label('or')}, style=dotted];" for other in step.alternatives)
    return digraph("proof", statements)


def _parts(parts: Sequence[Part], whole: str, names: Mapping[Step, str]) -> Iterator[str]:
    for number, part in enumerate(parts):
        name = names[part] if isinstance(part, Step) else f"{whole}_{number}"
        if isinstance(part, Total):
            listed = f"{len(part.contributions):,} of {counted(part.solutions, 'solution')}"
            yield f"{name} [{label(part.text, listed)}, shape=ellipse];"
            for position, contribution in enumerate(part.contributions):
                yield f"{name}_{position} [{label(', '.join(map(show_value, contribution.offers)))}, shape=plain];"
                yield f"{name}_{position} -> {name};"
                yield from _parts(contribution.parts, f"{name}_{position}", names)
        elif not isinstance(part, Step):
            yield f"{name} [{label(part.text)}, {'style=dashed' if isinstance(part, Absence) else 'shape=plain'}];"
        yield f"{name} -> {whole};"
