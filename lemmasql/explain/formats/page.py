"""Explanations as HTML that needs no other file. The tree folds by itself; the script only serves the buttons."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from html import escape
from importlib.resources import files

from lemmasql.errors import counted
from lemmasql.explain.formats.outline import Line, ProofOutline, rules_in, why_not_lines
from lemmasql.explain.formats.timeline import timeline
from lemmasql.explain.misses import Diagnosis
from lemmasql.explain.steps import Step
from lemmasql.syntax.intervals import show_end
from lemmasql.syntax.show import printable

MOST_OPEN = 120  # lines, when the page is first shown
BUTTONS = '<p><button data-open="true">Expand all</button> <button data-open="false">Collapse all</button></p>'


def proof_page(proof: Step) -> str:
    lines, steps = list(ProofOutline(full=True).lines(proof)), list(proof.steps(alternatives=False))
    base = [step for step in steps if not step.rule]
    summary = f"{counted(len(steps) - len(base), 'derived fact')} from {counted(len(base), 'base fact')}"
    body = f"<h2>Proof</h2>{BUTTONS}{_tree(lines, True)}{timeline(base, proof.as_of)}{_rules(lines)}"
    return _page("Why", proof.fact, summary + _as_of(proof.as_of), body)


def proof_fragment(proof: Step) -> str:
    return _fragment(list(ProofOutline(full=False).lines(proof)))


def why_not_page(answer: Diagnosis) -> str:
    lines = list(why_not_lines(answer))
    summary = "It holds" if answer.holds else "The nearest miss of each rule"
    return _page("Why not", answer.fact, summary + _as_of(answer.as_of), BUTTONS + _tree(lines, True) + _rules(lines))


def why_not_fragment(answer: Diagnosis) -> str:
    return _fragment(list(why_not_lines(answer)))


def _as_of(instant: datetime | None) -> str:
    return f", as of {show_end(instant.replace(microsecond=0))} UTC" if instant else ""


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _text(text: str) -> str:
    return escape(printable(text))


def _fragment(lines: Sequence[Line]) -> str:
    return f'<style>{_asset("page.css")}</style><div class="lemmasql">{_tree(lines, False)}</div>'


def _page(question: str, fact: str, summary: str, body: str) -> str:
    script = _asset("page.js")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{question} {_text(fact)}</title>
<style>{_asset("page.css")}</style>
</head>
<body class="lemmasql">
<h1>{question} <code>{_text(fact)}</code></h1>
<p class="note">{summary}.</p>
{body}
<script>{script}</script>
</body>
</html>
"""


def _tree(lines: Sequence[Line], linked: bool) -> str:
    """The first levels start open, as many as fit a few screens."""
    depths = sorted(line.depth for line in lines)
    open_below = max(1, depths[MOST_OPEN] - 1) if len(lines) > MOST_OPEN else len(lines)
    steps = (line.step for line in lines if line.kind == "repeat" and line.step and linked)
    anchors = {step: f"step{number}" for number, step in enumerate(dict.fromkeys(steps))}
    parts = ['<div class="tree">']
    for line, next_depth in zip(lines, [*(line.depth for line in lines[1:]), 0], strict=True):
        anchor, note = anchors.get(line.step) if line.step else None, _text(line.note)
        target = f' id="{anchor}"' if anchor and line.kind != "repeat" else ""
        note = f'<a href="#{anchor}">{note}</a>' if anchor and not target else note
        hint = f' title="{escape(line.rule.text)}"' if line.rule else ""
        content = f'<code class="{line.kind}">{_text(line.text)}</code> <span class="note"{hint}>{note}</span>'
        if next_depth > line.depth:
            parts.append(f"<details{' open' if line.depth < open_below else ''}><summary{target}>{content}</summary>")
        else:
            parts.append(f'<div class="leaf"{target}>{content}</div>' + "</details>" * (line.depth - next_depth))
    return "\n".join([*parts, "</div>"])


def _rules(lines: Sequence[Line]) -> str:
    rows = [
        f'<tr><td class="note">{_text(rule.place)}</td><td><pre>{escape(rule.text)}</pre></td></tr>'
        for rule in rules_in(lines)
    ]
    return f'<h2>Rules</h2><table class="rules">{"".join(rows)}</table>' if rows else ""
