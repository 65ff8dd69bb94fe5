"""Files, databases and frames in; files out."""

from lemmasql.sources.loading import load, load_frame, parse_value, rereadable
from lemmasql.sources.scan import Loaded, Snapshots
from lemmasql.sources.writers.files import render, write
from lemmasql.sources.writers.formats import Export

__all__ = ["Export", "Loaded", "Snapshots", "load", "load_frame", "parse_value", "render", "rereadable", "write"]
