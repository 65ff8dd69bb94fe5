"""What Calamine does not tell about a workbook, read from its own parts."""

from __future__ import annotations

import re
from typing import IO
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile, is_zipfile

from xlsxwriter.utility import xl_cell_to_rowcol

BOOK, LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
FORMULA = re.compile(rb'<c r="([A-Z]+\d+)"([^>]*)><f\b(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v[^>/]*>([^<]*))?')
MARKS_OF_1904 = {
    BOOK: rb"""date1904=["'](1|true)""",
    "content.xml": rb"""<table:null-date[^>]*["']1904-01-01""",  # in .ods
    # In .xlsb, the record BrtWbProp: its size, flags of which the lowest is set, a theme, and the length of a name.
    "xl/workbook.bin": rb"(?s)\x99\x01.[%b].{8}\0\0\0" % re.escape(bytes(range(1, 256, 2))),
}


def counts_from_1904(workbook: IO[bytes]) -> bool:
    """Whether its serial days start in 1904, as in workbooks from older Macs."""
    if is_zipfile(workbook):
        book = ZipFile(workbook)
        return any(re.search(MARKS_OF_1904[part], book.read(part)) for part in MARKS_OF_1904.keys() & book.namelist())
    workbook.seek(0)
    return b"\x22\0\x02\0\x01\0\x0e\0\x02\0" in workbook.read()  # in .xls, a Date1904 record and the next one's head


def uncalculated(workbook: IO[bytes], sheet: str) -> list[tuple[int, int]]:
    """The row and column of each formula with no value. A script leaves such cells empty, or fills them with zeros."""
    if not is_zipfile(workbook) or not {BOOK, LINKS} <= set((book := ZipFile(workbook)).namelist()):
        return []
    contents = fromstring(book.read(BOOK))
    [entry] = (node for node in contents.iterfind("{*}sheets/{*}sheet") if node.get("name") == sheet)
    [link] = (value for key, value in entry.items() if key.endswith("}id"))
    [target] = (node.attrib["Target"] for node in fromstring(book.read(LINKS)) if node.get("Id") == link)
    cells = book.read(target[1:] if target.startswith("/") else f"xl/{target}")
    formulas = FORMULA.findall(cells) if b"<f" in cells else []
    is_stale = contents.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    is_zeroed = is_stale and all(value == b"0" for *_, value in formulas)
    return [
        xl_cell_to_rowcol(place.decode())
        for place, attributes, value in formulas
        if is_zeroed or not (value or b't="str"' in attributes)
    ]
