"""Text files, and numbers as people write them."""

import json
import re
from pathlib import Path
from typing import TextIO

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def open_text(path: Path) -> TextIO:
    """UTF-8, or UTF-16 as Excel saves it. Other encodings cost only the accents of names."""
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors="replace")


def number(cell: str, decimal_comma: bool = False) -> float | None:
    if "_" in cell or (decimal_comma and "." in cell):  # Python would take 1_2 for 12
        return None
    try:
        return float((cell.replace(",", ".") if decimal_comma else cell).replace("−", "-"))
    except ValueError:
        return None


def leading_number(text: str) -> float | None:
    """Of a header's value such as "300.5 K"."""
    found = re.fullmatch(rf"\s*({NUMBER})\s*[^\d\s,.:/-]*\s*", text)
    return float(found[1]) if found else None
