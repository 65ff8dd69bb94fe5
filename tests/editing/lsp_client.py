"""Starts `lemmasql lsp`, and talks to it through pygls' own client, one call at a time."""

import asyncio
import sys
from collections import defaultdict

from lsprotocol import types
from pygls.lsp.client import LanguageClient

PATIENCE = 60  # seconds


class Editor:
    def __init__(self, folder, *arguments, encoding="utf-16"):
        self.loop, self.client = asyncio.new_event_loop(), LanguageClient("test", "1")
        self.versions, self.shown, self.published = defaultdict(int), [], defaultdict(asyncio.Queue)
        self.client.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: self.shown.append(params.message))
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published[params.uri].put_nowait(params)
        )
        self.wait(self.client.start_io(sys.executable, "-m", "lemmasql", "lsp", *arguments, cwd=folder))
        abilities = types.ClientCapabilities(
            general=types.GeneralClientCapabilities(position_encodings=[encoding]),
            text_document=types.TextDocumentClientCapabilities(
                hover=types.HoverClientCapabilities(content_format=[types.MarkupKind.Markdown])
            ),
        )
        self.wait(self.client.initialize_async(types.InitializeParams(abilities, root_uri=folder.as_uri())))
        self.client.initialized(types.InitializedParams())

    def wait(self, awaitable):
        return self.loop.run_until_complete(asyncio.wait_for(awaitable, PATIENCE))

    def quit(self):
        """Gives the server's exit status."""
        self.wait(self.client.shutdown_async(None))
        self.client.exit(None)
        self.wait(self.client.stop())
        self.loop.close()
        return self.client._server.returncode

    def type(self, uri, text):
        """Opens the document, or replaces its text."""
        self.versions[uri] = version = self.versions[uri] + 1
        if version == 1:
            item = types.TextDocumentItem(uri, "lemmasql", version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        else:
            document = types.VersionedTextDocumentIdentifier(version, uri)
            changes = [types.TextDocumentContentChangeWholeDocument(text)]
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))

    def close(self, uri):
        del self.versions[uri]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))

    def diagnostics(self, uri):
        """The next that are published for the latest text."""
        while (update := self.wait(self.published[uri].get())).version != self.versions.get(uri):
            pass
        return list(update.diagnostics)

    def ask(self, method, uri, *place, **more):
        """`place` is a line and a column."""
        more |= {"position": types.Position(*place)} if place else {}
        params = types.METHOD_TO_TYPES[method][2](text_document=types.TextDocumentIdentifier(uri), **more)

        async def request():
            return await self.client.protocol.send_request_async(method, params)

        return self.wait(request())
