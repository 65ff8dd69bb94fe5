"""Files, databases and frames in; files out."""

from lemmasql.sources.formats import Export
from lemmasql.sources.loading import Loaded, load, load_frame, parse_value, rereadable
from lemmasql.sources.writing import render, write

__all__ = ["Export", "Loaded", "load", "load_frame", "parse_value", "render", "rereadable", "write"]
