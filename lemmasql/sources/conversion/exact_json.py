"""Takes values out of JSON in SQL, with every digit that they were written with."""

from __future__ import annotations

# DuckDB parses a number into a double. Where that changes the JSON's text, each number is first put in quotes between
# two marks, which are taken out again afterwards. The 0 at the end keeps the last match from starting inside a string.
NUMBERS_QUOTED = r"""if(replace({0}, ' ', '') = replace({0} ->> '$', ' ', ''), '[' || {0} || ']',
    regexp_replace('[' || {0} || ',0]',
        '((?:"(?:[^"\\]|\\.)*"|[^"\d-]|-[IiNn])*)(-?\d[-+.\deE]*)', '\1"\\ufdd0\2\\ufdd0"', 'g'))"""
UNQUOTED = r"""list_transform({},
    lambda cell: if(contains(cell, chr(64976)), regexp_replace(cell, '"?\x{{fdd0}}"?', '', 'g'), cell))"""


def exact_texts(json: str, paths: str) -> str:
    """SQL for the list of texts that `paths` pick. The paths must reach the value as the first item of an array."""
    return UNQUOTED.format(f"{NUMBERS_QUOTED.format(json)} ->> {paths}")
