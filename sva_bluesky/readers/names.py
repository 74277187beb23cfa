"""Positions from the names of files."""

import re
from collections.abc import Sequence
from os.path import splitext
from pathlib import Path

from ..errors import UserError
from .entry import CLOCK
from .times import IN_NAME, time_in_name

# 12.5, 12p5 and 12,5 are all used, and m12 for -12. A hyphen after a word or a number only divides them.
DIGITS = r"(?:\d+(?:[.,p]\d+)?|\.\d+)(?:[eE][-+]\d+)?"
AFTER_TEXT = rf"[-+m]?{DIGITS}"
AFTER_STAR = rf"(?:(?<![^\W_])[-+m]|(?<![\d.])(?<!\d[,p])){DIGITS}"
WHOLE = r"(?![.,p]?\d)"
UNIT_AFTER = re.compile(r"_?(K|C|mm|um|nm|GPa|MPa|bar|V|mV|T|s|min|deg)(?![A-Za-z])")
IS_TIME = re.compile("time|date|stamp|epoch", re.I)
MAX_STARS, MAX_READINGS = 6, 20
Reading = tuple[str, ...]  # the text of each axis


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
            a: unit[1]
            for a, text in zip(self.axes, texts[1:], strict=True)
            if (unit := UNIT_AFTER.match(text))
        }
        wild = [re.escape(text).replace(r"\*", "[^/]*?").replace(r"\?", "[^/]") for text in texts]
        regex = wild[0]
        for axis, before, after, escaped in zip(self.axes, texts, texts[1:], wild[1:], strict=False):
            stamp = rf"(?<!\d){IN_NAME}|" if IS_TIME.search(axis) else ""
            regex += f"({stamp}{AFTER_STAR if before.endswith('*') else AFTER_TEXT})"
            regex += (WHOLE if after.startswith(("*", "?")) else "") + escaped
        self._regex = re.compile(regex)

    def fits(self, path: Path) -> bool:
        return self._fitting(path) is not None

    def positions(self, paths: Sequence[Path]) -> list[dict[str, float]]:
        """Where names fit in several ways, as Li2CO3_50C does "*{T}C*", only one may differ among them."""
        ways = [self._readings(self._fitting(path) or "") for path in paths]
        varied = [i for i, texts in enumerate(zip(*ways, strict=False)) if len(set(texts)) > 1]
        is_clear = len({len(own) for own in ways}) == 1 and len(varied) == 1
        positions = []
        for path, own in zip(paths, ways, strict=True):
            if len(set(own)) > 1 and not is_clear:
                first, second = (", ".join(texts) for texts in list(dict.fromkeys(own))[:2])
                raise UserError(
                    f"{path.name} fits --names {self.pattern!r} in two ways, with {first} or with {second}. "
                    "Put more of the name around each axis"
                )
            texts = own[varied[0] if is_clear else 0]
            positions.append(
                {axis: self._value(axis, text) for axis, text in zip(self.axes, texts, strict=True)}
            )
        return positions

    def _value(self, axis: str, text: str) -> float:
        if IS_TIME.search(axis) and re.fullmatch(IN_NAME, text):
            if not (time := time_in_name(text)):
                raise UserError(f"--names: {text} is no date and time")
            self.units[axis] = CLOCK
            return time
        return float(text.translate(str.maketrans("mp,", "-..")))

    def _fitting(self, path: Path) -> str | None:
        """The name with its suffix or without."""
        name = "/".join(path.parts[-self.depth :])
        bare = name.removesuffix(path.suffix)
        forms = (name, bare, splitext(bare)[0] if path.suffix in (".gz", ".bz2") else bare)
        return next((form for form in forms if self._regex.fullmatch(form)), None)

    def _readings(self, name: str) -> list[Reading]:
        """Each further one is found by hiding a number that was taken."""
        names, found = [name], dict[object, Reading]()
        for name in names:
            if (
                (match := self._regex.fullmatch(name))
                and match.regs not in found
                and len(found) < MAX_READINGS
            ):
                found[match.regs] = match.groups()
                names += [name[:start] + "\0" * (end - start) + name[end:] for start, end in match.regs[1:]]
        return list(found.values())


def natural(name: object) -> list[str | int]:
    """To sort by, so that frame_2 comes before frame_10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", str(name)))]
