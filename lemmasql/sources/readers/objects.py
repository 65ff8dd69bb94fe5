"""Files in S3, which are copied here and then read like any others."""

from __future__ import annotations

from collections.abc import Iterator

from lemmasql.databases import s3
from lemmasql.errors import DataError
from lemmasql.sources.readers.files import File, open_file
from lemmasql.sources.scan import Request


def objects_named(request: Request, pattern: str) -> Iterator[tuple[Request, File, list[str]]]:
    """Each comes with a request that has its address, and the folders that the pattern does not spell out."""
    try:
        copies = s3.download(pattern, request.workspace.new_file())
    except DataError as error:
        raise DataError(error.diagnostics[0]._replace(span=request.span)) from None
    for address, path in copies:
        own = request._replace(label=address)
        yield own, open_file(own, path), [part for part in address.split("/")[:-1] if part not in pattern.split("/")]
