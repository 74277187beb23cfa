"""Text files, and numbers as people write them."""

import json
import re
from pathlib import Path
from typing import Any, TextIO

from ..errors import UserError

MAX_BYTES = 200_000_000
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*")


def open_text(path: Path) -> TextIO:
    """UTF-8, or UTF-16 as Excel saves it. Other encodings cost only the accents of names."""
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors="replace")


def number(cell: str, mark: str = ".") -> float | None:
    """With a decimal point or comma. 1,234 and 1.234 count only if theirs is the file's usual `mark`."""
    if "_" in cell or (mark not in cell and THOUSANDS.fullmatch(cell)):  # Python would take 1_2 for 12
        return None
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def check_bytes(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"it is larger than {MAX_BYTES // 10**6} MB, the limit for 1D patterns")


def read_text(path: Path) -> str:
    check_bytes(path)
    with open_text(path) as file:
        return file.read().replace("\ufffdC", "°C")  # a unit must survive Windows's encoding


def parse_xml(content: bytes) -> Any:
    """Entities are left as they are, so a file can neither grow nor draw in another."""
    from lxml import etree

    try:
        return etree.fromstring(content, etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise UserError(f"its XML is damaged: {error.msg}") from None
