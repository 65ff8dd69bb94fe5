"""Files, databases and frames in; files out."""

from lemmasql.sources.cursors import side_by_side
from lemmasql.sources.loading import has_small_fact_files, inline_rows, load, load_frame, parse_value, rereadable
from lemmasql.sources.paths import LocalFile, local_files
from lemmasql.sources.scan import Loaded, Snapshots
from lemmasql.sources.writers.files import render, write
from lemmasql.sources.writers.formats import Export

__all__ = [
    "Export",
    "Loaded",
    "LocalFile",
    "Snapshots",
    "has_small_fact_files",
    "inline_rows",
    "load",
    "load_frame",
    "local_files",
    "parse_value",
    "render",
    "rereadable",
    "side_by_side",
    "write",
]
