"""Serves the explorer's own files, and those of its two browser libraries. None of them holds any data."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from lemmasql.server.errors import Refusal

# NiceGUI's wheel has AG Grid and CodeMirror as ES modules. We read those files, and never import NiceGUI.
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
    folders = {"": Path(__file__).with_name("static")}
    for package in ("nicegui", "pygraphviz"):
        if not ((found := find_spec(package)) and found.origin):
            raise Refusal("missing-library", f"{package} is not installed", "pip install 'lemmasql[explore]'")
        if package == "nicegui":
            folders |= {f"{name}/": Path(found.origin).parent / place for name, place in LIBRARIES.items()}
    files = {prefix + file.name: file for prefix, folder in folders.items() for file in folder.glob("*")}
    if not all(f"{name}/index.js" in files for name in LIBRARIES):
        message = "this version of nicegui lacks the files that the explorer needs"
        raise Refusal("missing-library", message, "pip install --upgrade 'lemmasql[explore]'")
    return {address: file for address, file in files.items() if file.suffix in MEDIA_TYPES}


@router.get("/explore")
async def explorer_folder(request: Request) -> Response:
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
