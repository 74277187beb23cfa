"""Positions from the names of files."""

import re
from pathlib import Path

from ..errors import UserError

# 12.5, 12p5 and 12,5 are all used, and m12 for -12. A hyphen after a word or a number only divides them.
DIGITS = r"(?:\d+(?:[.,p]\d+)?|\.\d+)(?:[eE][-+]\d+)?"
AFTER_TEXT = rf"([-+m]?{DIGITS})"
AFTER_STAR = rf"((?:(?<![^\W_])[-+m]|(?<![\d.])(?<!\d[,p])){DIGITS})"
WHOLE = r"(?![.,p]?\d)"
UNITS = re.compile(r"_?(K|C|mm|um|nm|GPa|MPa|bar|V|mV|T|s|min|deg)(?![A-Za-z])")
MAX_STARS = 6


class Names:
    """A pattern such as "*_T{temperature}C*": * and ? as in a shell, and a number for each {axis}."""

    def __init__(self, pattern: str) -> None:
        parts = re.split(r"\{([^{}:]*)(?::[^{}]*)?\}", re.sub(r"\*+", "*", pattern))
        texts, self.axes = parts[::2], parts[1::2]
        if not self.axes or not all(self.axes) or len(set(self.axes)) < len(self.axes):
            raise UserError(f'--names takes each axis once, as in "*_T{{temperature}}C*", not {pattern!r}')
        if pattern.count("*") > MAX_STARS or not all(text.strip("*?") for text in texts[1:-1]):
            raise UserError(f"--names needs some text between two axes, and at most {MAX_STARS} stars")
        self.pattern, self.depth = pattern, pattern.count("/") + 1
        self.units = {
            a: unit[1] for a, text in zip(self.axes, texts[1:], strict=True) if (unit := UNITS.match(text))
        }
        wild = [re.escape(text).replace(r"\*", "[^/]*?").replace(r"\?", "[^/]") for text in texts]
        regex = wild[0]
        for before, after, escaped in zip(texts, texts[1:], wild[1:], strict=False):
            regex += AFTER_STAR if before.endswith("*") else AFTER_TEXT
            regex += (WHOLE if after.startswith(("*", "?")) else "") + escaped
        self._regex = re.compile(regex)

    def position(self, path: Path) -> dict[str, float] | None:
        """None if the name fits neither with its suffix nor without."""
        bare = path.with_suffix("")
        for form in (path, bare, bare.with_suffix("") if path.suffix in (".gz", ".bz2") else bare):
            if found := self._regex.fullmatch("/".join(form.parts[-self.depth :])):
                numbers = (float(text.translate(str.maketrans("mp,", "-.."))) for text in found.groups())
                return dict(zip(self.axes, numbers, strict=True))
        return None
