"""Formulas that no spreadsheet has computed. XlsxWriter, and so pandas, saves 0 as their value."""

import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

_BOOK = "xl/workbook.xml"
_SAVED_AS_0 = re.compile(rb'<c r="([A-Z]+[0-9]+)"[^<>]*><f[^<>]*>[^<]*</f><v>0</v>')


def first_placeholder(path: Path, sheet: str) -> str | None:
    """The name of such a cell, in a workbook that asks to be computed when it is opened."""
    if not is_zipfile(path):
        return None
    with ZipFile(path) as archive:
        if _BOOK not in archive.namelist():
            return None
        book = ElementTree.fromstring(archive.read(_BOOK))
        if book.find("{*}calcPr[@fullCalcOnLoad='1']") is None:
            return None
        entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        found = _SAVED_AS_0.search(archive.read(f"xl/{target.removeprefix('/xl/')}"))
    return found[1].decode() if found else None
