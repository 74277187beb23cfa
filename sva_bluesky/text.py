"""Users' text, made safe to show."""

import re

# Control characters, line separators, overrides of the writing direction, and what UTF-8 or XML cannot hold.
UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object, multiline: bool = False) -> str:
    r"""The text, with an escape such as \x1b for each character that a terminal would obey or an SVG refuse.

    Line breaks stay only if it is `multiline`.
    """
    lines = str(text).split("\n") if multiline else [str(text)]
    return "\n".join(UNSAFE.sub(lambda found: ascii(found[0])[1:-1], line) for line in lines)


def shown(position: float | str) -> str:
    return repr(position) if isinstance(position, str) else f"{position:g}"
