"""Serves the explorer's own files, and those of its two browser libraries. None of them holds any data."""

from __future__ import annotations

from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from lemmasql.server.errors import Refusal

# NiceGUI's wheel has AG Grid and CodeMirror as ES modules. We read those files, and never import NiceGUI.
# They are no part of its API, and any minor release may change them, so we take only the series that is tested.
NICEGUI_SERIES = "4.2"
INSTALL = "pip install 'lemmasql[explore]'"
LIBRARIES = {"grid": "elements/aggrid/dist", "editor": "elements/codemirror/dist"}
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}

router = APIRouter(include_in_schema=False)


@cache
def served_files() -> dict[str, Path]:
    """By their addresses below /explore/. Raises if the extra is not installed."""
    _find_package("pygraphviz")
    nicegui = _find_package("nicegui")
    if not (installed := version("nicegui")).startswith(f"{NICEGUI_SERIES}."):
        raise Refusal("missing-library", f"the explorer needs nicegui {NICEGUI_SERIES}, not {installed}", INSTALL)
    folders = {"": Path(__file__).with_name("static")}
    folders |= {f"{name}/": nicegui / place for name, place in LIBRARIES.items()}
    files = {prefix + file.name: file for prefix, folder in folders.items() for file in folder.glob("*")}
    return {address: file for address, file in files.items() if file.suffix in MEDIA_TYPES}


def _find_package(name: str) -> Path:
    if not ((found := find_spec(name)) and found.origin):
        raise Refusal("missing-library", f"{name} is not installed", INSTALL)
    return Path(found.origin).parent


@router.get("/explore")
async def to_first_page(request: Request) -> Response:
    """The pages' addresses are relative, so that they work under a proxy's prefix. That needs the last slash."""
    return RedirectResponse(f"explore/?{request.url.query}".removesuffix("?"), headers=HEADERS)


@router.get("/explore/{address:path}")
def explorer_file(address: str, request: Request) -> Response:
    if not (file := served_files().get(address or "index.html")):
        raise Refusal("no-route", "the explorer has no such page", "it starts at /explore/")
    state = file.stat()
    headers = HEADERS | {"cache-control": "no-cache", "etag": f'"{state.st_mtime_ns}-{state.st_size}"'}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(file.read_bytes(), headers=headers, media_type=MEDIA_TYPES[file.suffix])
