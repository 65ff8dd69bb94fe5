"""How long `lemmasql lsp` takes from a change to its diagnostics, as a client sees it.

Each change misspells a relation or mends it again, and the diagnostics must say so.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from front_end import SHAPES
from harness import ENVIRONMENT, LEMMASQL
from lsprotocol import types
from pygls.lsp.client import LanguageClient

LAST_RULES = {"chain": "last(X) :- {}(X, _).", "Soufflé chain": "p0(x, y) :- {}(y, x)."}


async def measure(folder: Path, sizes: list[int], changes: int) -> None:
    client, published = LanguageClient("bench", "1"), asyncio.Queue[types.PublishDiagnosticsParams]()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(*LEMMASQL, "lsp", env=ENVIRONMENT)
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities(), root_uri=folder.as_uri()))
    [server], uri, version = psutil.Process().children(), (folder / "rules.dl").as_uri(), 0
    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "lemmasql", 0, "")))
    await published.get()
    print(f"{'program':16}{'rules':>7}{'median ms':>11}{'slowest':>9}{'processor ms':>14}")
    for shape, last_rule in LAST_RULES.items():
        for size in sizes:
            times, used = [], sum(server.cpu_times()[:2])
            for change in range(changes):
                name, expected = ("p1_", ["unknown-relation"]) if change % 2 else ("p1", [])
                text = types.TextDocumentContentChangeWholeDocument(SHAPES[shape](size) + last_rule.format(name))
                document, started = types.VersionedTextDocumentIdentifier(version := version + 1, uri), time.monotonic()
                client.text_document_did_change(types.DidChangeTextDocumentParams(document, [text]))
                update = await published.get()
                times.append(1000 * (time.monotonic() - started))
                if (update.version, [problem.code for problem in update.diagnostics]) != (version, expected):
                    sys.exit(f"{shape}: wrong diagnostics: {update}")
            used = 1000 * (sum(server.cpu_times()[:2]) - used) / changes
            print(f"{shape:16}{size:>7,}{median(times):>11.0f}{max(times):>9.0f}{used:>14.0f}", flush=True)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 1000], help="in rules")
    parser.add_argument("--changes", type=int, default=10, help="to each program")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), args.sizes, args.changes))


if __name__ == "__main__":
    main()
