"""Files in S3, which are copied here and then read like any others."""

from __future__ import annotations

from collections.abc import Iterator

from lemmasql.databases import s3
from lemmasql.sources.readers.files import File, open_file
from lemmasql.sources.scan import Request


def objects_named(request: Request, pattern: str) -> Iterator[tuple[Request, File, list[str]]]:
    """Each comes with a request that has its address, and the folders that the pattern does not spell out."""
    with request.placing_errors():
        copies = s3.download(pattern, request.workspace.new_file())
    for address, path in copies:
        own = request._replace(label=address)
        yield own, open_file(own, path), [part for part in address.split("/")[:-1] if part not in pattern.split("/")]
