"""The requests and notifications that the server handles.

The project is examined on one thread of its own. So messages are still read meanwhile, a burst of keys leads to one
examination rather than many, and completion need not wait.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from lemmasql import Project
from lemmasql.errors import Diagnostic, Error, Span
from lemmasql.server.lsp import messages
from lemmasql.server.lsp.positions import BYTE_ORDER_MARK, Positions

T = TypeVar("T")

MOST_DIAGNOSTICS = 500  # in one file
LONGEST_PAUSE = 0.3  # seconds


class Server(LanguageServer):
    def __init__(self, project: Project) -> None:
        # Whole texts are sent, since pygls would count lines in its own way to apply a partial change.
        super().__init__("lemmasql", version("lemmasql"), types.TextDocumentSyncKind.Full)
        self.project, self.positions = project, Positions("utf-16")
        self.uris: dict[Path, str] = {}  # as the client spells them
        self.folders: dict[Path, Path] = {}  # likewise, those of the workspace
        self.published: dict[Path, list[types.Diagnostic]] = {}
        self.examiner = ThreadPoolExecutor(1)
        self.changes = 0
        self.checking: asyncio.Task[None] | None = None
        self.pause = 0.0
        for method, handler, options in HANDLERS:
            self.feature(method, options)(handler)

    def path(self, uri: str) -> Path:
        """A text that has no file gets a name in the current folder."""
        return self.project.path(to_fs_path(uri) or quote(uri, safe=""))

    def uri(self, path: Path) -> str:
        """The client may know a file, or a folder around it, by way of a link."""
        if path in self.uris:
            return self.uris[path]
        folder = next((folder for folder in path.parents if folder in self.folders), None)
        return (self.folders[folder] / path.relative_to(folder) if folder else path).as_uri()

    def location(self, span: Span) -> types.Location:
        return types.Location(self.uri(Path(span.document.name)), self.positions.range(span))

    def place(self, params: Any, position: types.Position | None = None) -> tuple[Path, int]:
        path = self.path(params.text_document.uri)
        return path, self.positions.offset(self.project.document(path), position or params.position)

    async def ask(self, question: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self.examiner, question, *arguments)
        except Error as error:
            problem = error.diagnostics[0]
            raise JsonRpcException(f"{problem.message}: {problem.help}", types.LSPErrorCodes.RequestFailed) from None

    async def ask_at_once(self, question: Callable[[Path, int], T], path: Path, offset: int) -> T:
        return question(path, offset) if self.project.has_examined(path) else await self.ask(question, path, offset)

    def take_text(self, uri: str) -> None:
        path, text = self.path(uri), self.workspace.get_text_document(uri).source
        self.uris[path] = uri
        self.positions.marked.discard(path)
        if text.startswith(BYTE_ORDER_MARK):
            self.positions.marked.add(path)
        self.project.edit(path, text)
        self.check_soon()

    def check_soon(self) -> None:
        self.changes += 1
        if self.checking is None or self.checking.done():
            self.checking = asyncio.ensure_future(self.check())

    async def check(self) -> None:
        """Goes on until it has published the diagnostics of the latest texts."""
        checked = 0
        while checked != self.changes:
            await asyncio.sleep(self.pause)  # the longer an examination takes, the more it pays to wait for more keys
            checked, started = self.changes, time.monotonic()
            try:
                found = await self.ask(self.project.diagnostics)
            except Exception as error:  # nobody awaits this task, so the failure would otherwise pass unseen
                self.report_server_error(error, JsonRpcException)
                continue
            self.pause = min(LONGEST_PAUSE, (time.monotonic() - started) / 8)
            if checked == self.changes:
                self.publish(found)

    def publish(self, found: dict[Path, list[Diagnostic]]) -> None:
        shown = {
            path: [messages.diagnostic(problem, self.positions) for problem in problems[:MOST_DIAGNOSTICS]]
            for path, problems in found.items()
        }
        for path in {**self.published, **shown}:
            document = self.workspace.get_text_document(uri := self.uri(path))  # only an open one has a version
            if document.version is not None or shown.get(path, []) != self.published.get(path):
                update = types.PublishDiagnosticsParams(uri, shown.get(path, []), document.version)
                self.text_document_publish_diagnostics(update)
        self.published = shown

    def edit(self, edits: list[tuple[Span, str]]) -> types.WorkspaceEdit:
        changes: dict[str, list[types.TextEdit]] = {}
        for span, text in edits:
            location = self.location(span)
            changes.setdefault(location.uri, []).append(types.TextEdit(location.range, text))
        return types.WorkspaceEdit(changes)


HANDLERS: list[tuple[str, Callable[..., Any], Any]] = []


def handles(method: str, options: Any = None) -> Callable[[Callable[..., T]], Callable[..., T]]:
    def register(handler: Callable[..., T]) -> Callable[..., T]:
        HANDLERS.append((method, handler, options))
        return handler

    return register


@handles(types.INITIALIZE)
def initialize(server: Server, _: types.InitializeParams) -> None:
    server.positions = Positions(types.PositionEncodingKind(server.workspace.position_encoding or "utf-16").value)
    _use_folders(server)


def _use_folders(server: Server) -> None:
    uris = [*server.workspace.folders] or [server.workspace.root_uri]
    server.folders = {server.path(uri): Path(folder) for uri in uris if uri and (folder := to_fs_path(uri))}
    server.project.folders = list(server.folders)
    server.project.rescan()


@handles(types.INITIALIZED)
def watch_files(server: Server, _: types.InitializedParams) -> None:
    workspace = server.client_capabilities.workspace
    if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
        options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher("**/*.dl")])
        registration = types.Registration("rule files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        server.client_register_capability(types.RegistrationParams([registration]))


@handles(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def change_folders(server: Server, _: types.DidChangeWorkspaceFoldersParams) -> None:
    _use_folders(server)
    server.check_soon()


@handles(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def change_on_disk(server: Server, _: types.DidChangeWatchedFilesParams) -> None:
    server.project.rescan()
    server.check_soon()


@handles(types.TEXT_DOCUMENT_DID_SAVE)
def save(server: Server, _: types.DidSaveTextDocumentParams) -> None:
    server.project.rescan()
    server.check_soon()


@handles(types.TEXT_DOCUMENT_DID_OPEN)
def open_file(server: Server, params: types.DidOpenTextDocumentParams) -> None:
    server.take_text(params.text_document.uri)


@handles(types.TEXT_DOCUMENT_DID_CHANGE)
def change(server: Server, params: types.DidChangeTextDocumentParams) -> None:
    server.take_text(params.text_document.uri)


@handles(types.TEXT_DOCUMENT_DID_CLOSE)
def close(server: Server, params: types.DidCloseTextDocumentParams) -> None:
    server.project.close(path := server.path(params.text_document.uri))
    server.positions.marked.discard(path)
    for document in server.workspace.text_documents.values():
        if server.path(document.uri) == path:  # the file is still open, by way of a link
            server.take_text(document.uri)
    server.check_soon()


@handles(types.TEXT_DOCUMENT_HOVER)
async def hover(server: Server, params: types.HoverParams) -> types.Hover | None:
    if not (found := await server.ask(server.project.describe, *server.place(params))):
        return None
    abilities = server.client_capabilities.text_document
    formats = (abilities and abilities.hover and abilities.hover.content_format) or ()
    text = messages.hover_text(found[1], types.MarkupKind.Markdown in formats)
    return types.Hover(text, server.positions.range(found[0]))


@handles(types.TEXT_DOCUMENT_DEFINITION)
async def definition(server: Server, params: types.DefinitionParams) -> list[types.Location]:
    return list(map(server.location, await server.ask(server.project.definitions, *server.place(params))))


@handles(types.TEXT_DOCUMENT_IMPLEMENTATION)
async def implementation(server: Server, params: types.ImplementationParams) -> list[types.Location]:
    return list(map(server.location, await server.ask(server.project.definitions, *server.place(params), True)))


@handles(types.TEXT_DOCUMENT_REFERENCES)
async def references(server: Server, params: types.ReferenceParams) -> list[types.Location]:
    spans = await server.ask(server.project.references, *server.place(params), params.context.include_declaration)
    return list(map(server.location, spans))


@handles(types.TEXT_DOCUMENT_PREPARE_RENAME)
async def prepare_rename(server: Server, params: types.PrepareRenameParams) -> types.Range:
    return server.positions.range(await server.ask(server.project.renamable, *server.place(params)))


@handles(types.TEXT_DOCUMENT_RENAME)
async def rename(server: Server, params: types.RenameParams) -> types.WorkspaceEdit:
    changes = server.changes
    edits, note = await server.ask(server.project.rename, *server.place(params), params.new_name)
    if changes != server.changes:
        raise JsonRpcException("the text has changed meanwhile: rename again", types.LSPErrorCodes.ContentModified)
    if note:
        server.window_show_message(types.ShowMessageParams(types.MessageType.Info, note))
    return server.edit(list(edits))


@handles(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
async def outline(server: Server, params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    sections = await server.ask(server.project.outline, server.path(params.text_document.uri))
    return [messages.document_symbol(section, server.positions) for section in sections]


@handles(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["(", "$", "@"]))
async def completion(server: Server, params: types.CompletionParams) -> list[types.CompletionItem]:
    found = await server.ask_at_once(server.project.completions, *server.place(params))
    return [
        types.CompletionItem(
            label,
            kind=messages.KINDS[summary.kind][1],
            detail=summary.signature.partition("\n")[0],
            documentation=summary.comment or None,
            sort_text=f"{number:05}",
            text_edit=types.TextEdit(server.positions.range(typed), text),
        )
        for number, (label, text, typed, summary) in enumerate(found)
    ]


@handles(types.TEXT_DOCUMENT_SIGNATURE_HELP, types.SignatureHelpOptions(trigger_characters=["(", ","]))
async def signature_help(server: Server, params: types.SignatureHelpParams) -> types.SignatureHelp | None:
    call = await server.ask_at_once(server.project.call_around, *server.place(params))
    return call and messages.signature_help(*call)


@handles(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
async def quick_fixes(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    (path, start), (_, end) = server.place(params, params.range.start), server.place(params, params.range.end)
    return [
        types.CodeAction(
            f"Change to `{edit.text}`",
            types.CodeActionKind.QuickFix,
            [messages.diagnostic(problem, server.positions)],
            is_preferred=True,
            edit=server.edit([edit]),
        )
        for problem, edit in await server.ask(server.project.fixes, path, start, end)
    ]
