"""The options that follow `with` on an input."""

from __future__ import annotations

import re

from lemmasql.errors import did_you_mean
from lemmasql.sources.scan import Request, shown

_COUNT = (r"[0-9]{1,6}", "a number of rows")
_TRUTH = (r"true|false", "true or false")
_TEXT = (r"(?s).*", "")
VALUES = {
    "dates": (
        r"day-first|month-first|excel|epoch-seconds|epoch-milliseconds|.*%[yY].*",
        '"day-first", "month-first", "excel", "epoch-seconds", "epoch-milliseconds" or a format like "%d/%m/%y"',
    ),
    "decimal": (r"[.,]", '"." or ","'),
    "delimiter": (r'[^"\r\n\0]', 'one character, such as ";" or "\\t"'),
    "encoding": _TEXT,
    "footer": _COUNT,
    "format": (r"csv|tsv|parquet|json|jsonl|xlsx|facts", '"csv", "tsv", "parquet", "json", "jsonl", "xlsx" or "facts"'),
    "header": _TRUTH,
    "merged": (r"repeat|once", '"repeat" or "once"'),
    "mixed": (r"text", '"text"'),
    "null": _TEXT,
    "optional": _TRUTH,
    "path": _TEXT,
    "quote": (r"[\"']?", '"\\"", "\'" or ""'),
    "ragged": _TRUTH,
    "sheet": _TEXT,
    "skip": _COUNT,
    "subheaders": _COUNT,
}
FOR_VALUES = {"dates", "decimal", "mixed", "null"}
FOR_GRIDS = FOR_VALUES | {"format", "header", "skip", "subheaders", "footer"}


def check_options(request: Request, allowed: set[str]) -> None:
    for name, value in request.options.items():
        if name not in allowed:
            known = "its options are " + ", ".join(f"`{option}`" for option in sorted(allowed))
            help = known if name in VALUES else did_you_mean(name, allowed, known)
            raise request.fault("unknown-option", f"`{name}` is not an option for {request.label}", help)
        pattern, expected = VALUES[name]
        if not re.fullmatch(pattern, value):
            raise request.fault("bad-option", f"`{name}` cannot be {shown(value)}", f"it takes {expected}")
