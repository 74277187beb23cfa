"""Text files, and numbers as people write them."""

import json
import re
from pathlib import Path
from typing import TextIO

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


def leading_number(text: str) -> float | None:
    """Of a header's value such as "300.5 K"."""
    found = re.fullmatch(rf"\s*({NUMBER})\s*[^\d\s,.:/-]*\s*", text)
    return float(found[1]) if found else None
