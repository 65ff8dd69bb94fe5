"""Our answers in the forms of the protocol."""

from __future__ import annotations

import re

from lsprotocol import types
from lsprotocol.types import CompletionItemKind, SymbolKind

from lemmasql import Section, Summary
from lemmasql.errors import Diagnostic
from lemmasql.server.lsp.positions import Positions

KINDS = {
    "relation": (SymbolKind.Struct, CompletionItemKind.Struct),
    "column": (SymbolKind.Field, CompletionItemKind.Field),
    "parameter": (SymbolKind.Constant, CompletionItemKind.Constant),
    "function": (SymbolKind.Function, CompletionItemKind.Function),
    "type": (SymbolKind.Class, CompletionItemKind.Class),
    "component": (SymbolKind.Module, CompletionItemKind.Module),
    "instance": (SymbolKind.Object, CompletionItemKind.Module),
    "macro": (SymbolKind.Constant, CompletionItemKind.Constant),
    "variable": (SymbolKind.Variable, CompletionItemKind.Variable),
}
SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
WIDEST_SIGNATURE = 80


def diagnostic(problem: Diagnostic, positions: Positions) -> types.Diagnostic:
    lines = [problem.message, *problem.notes, *([f"help: {problem.help}"] if problem.help else [])]
    severity = SEVERITIES[problem.severity]
    return types.Diagnostic(positions.range(problem.span), "\n".join(lines), severity, problem.code, source="lemmasql")


def hover_text(summary: Summary, takes_markdown: bool) -> types.MarkupContent:
    signature = summary.signature
    if summary.parameters and len(signature) > WIDEST_SIGNATURE:
        signature = signature.partition("(")[0] + "(\n    " + ",\n    ".join(summary.parameters) + "\n)"
    if not takes_markdown:
        return types.MarkupContent(types.MarkupKind.PlainText, f"{signature}\n\n{summary.comment}".strip())
    # What the user wrote stays text: it cannot end the block of code, nor become a link or a picture.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", signature))])
    comment = re.sub(r"[\\`*_\[\]<>&~|#]|^[-+]", r"\\\g<0>", summary.comment)
    return types.MarkupContent(types.MarkupKind.Markdown, f"{fence}lemmasql\n{signature}\n{fence}\n\n{comment}".strip())


def document_symbol(section: Section, positions: Positions) -> types.DocumentSymbol:
    return types.DocumentSymbol(
        name=section.title.strip() or '""',
        kind=KINDS[section.kind][0],
        range=positions.range(section.extent),
        selection_range=positions.range(section.name),
        detail=section.detail or None,
        children=[document_symbol(part, positions) for part in section.parts],
    )


def signature_help(summary: Summary, position: int) -> types.SignatureHelp:
    parameters = [types.ParameterInformation(parameter) for parameter in summary.parameters]
    forms = summary.signature.split("\n") if summary.kind == "function" else [summary.signature]
    signatures = [types.SignatureInformation(form, summary.comment or None, parameters, position) for form in forms]
    return types.SignatureHelp(signatures, 0, position)
