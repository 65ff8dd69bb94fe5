"""Finds formulas that have no value, as in a workbook that a script wrote and no spreadsheet has saved."""

from __future__ import annotations

import re
from typing import IO
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile, is_zipfile

from xlsxwriter.utility import xl_cell_to_rowcol

BOOK, LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
FORMULA = re.compile(rb'<c r="([A-Z]+\d+)"([^>]*)><f\b(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v[^>/]*>([^<]*))?')


def uncalculated(workbook: IO[bytes], sheet: str) -> list[tuple[int, int]]:
    """The row and column of each. Calamine gives them as empty cells or, where the script put in zeros, as those."""
    if not is_zipfile(workbook) or not {BOOK, LINKS} <= set((book := ZipFile(workbook)).namelist()):
        return []
    contents = fromstring(book.read(BOOK))
    [entry] = (it for it in contents.iterfind("{*}sheets/{*}sheet") if it.get("name") == sheet)
    [link] = (value for key, value in entry.items() if key.endswith("}id"))
    [target] = (it.attrib["Target"] for it in fromstring(book.read(LINKS)) if it.get("Id") == link)
    cells = book.read(target[1:] if target.startswith("/") else f"xl/{target}")
    formulas = FORMULA.findall(cells) if b"<f" in cells else []
    is_stale = contents.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    is_zeroed = is_stale and all(value == b"0" for *_, value in formulas)
    return [
        xl_cell_to_rowcol(place.decode())
        for place, attributes, value in formulas
        if is_zeroed or not (value or b't="str"' in attributes)
    ]
