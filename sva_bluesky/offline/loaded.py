"""What any input gives, and the simplest input: a campaign's journal."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ..readers.entry import Entry, quantity_of
from ..storage.folder import JOURNAL, read_settings
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings


@dataclass
class LoadedData:
    """All that some inputs hold."""

    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    recorded: Settings | None = None  # of the campaign that took them, if one did
    title: str = ""
    summary: str = ""  # what was read, in one line

    @property
    def refused(self) -> list[tuple[str, str]]:
        return [(entry.label, entry.refusal) for entry in self.entries if entry.refusal]


class Loader(Protocol):
    def poll(self, filling: bool = False) -> bool:
        """Read what is new, and say if anything was. While `filling`, more is expected."""

    def loaded(self, filling: bool = False) -> LoadedData:
        """All that was read so far, as entries that the caller may change."""


class JournalLoader:
    """A `Loader` of a campaign's measurements, even while it runs."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._settings, self._name = read_settings(folder), folder.resolve().name
        self._journal = stack.enter_context(closing(Journal(folder / JOURNAL, read_only=True)))
        self._version: int | None = None

    def poll(self, filling: bool = False) -> bool:
        before, self._version = self._version, self._journal.version()
        return before != self._version

    def loaded(self, filling: bool = False) -> LoadedData:
        label = self._journal.get("abscissa_label") or ""
        units = {axis.name: axis.units for axis in self._settings.axes}
        entries = [as_entry(m, quantity_of(label) or label, units) for m in self._journal.measurements()]
        return LoadedData(entries, [], self._settings, self._settings.source.get("sample") or self._name)


def as_entry(m: Measurement, quantity: str, units: dict[str, str]) -> Entry:
    entry = Entry(m.run, position=dict(m.position), units=units, refusal=m.refusal, seq_num=m.seq_num)
    entry.recorded = {"time": m.time, "branch": m.branch, "mode": m.mode, "others": m.others}
    entry.recorded |= {"sweep": m.sweep, "time_s": m.time_s}
    entry.failure = m.failure or entry.failure
    if m.pattern:
        entry.y, entry.abscissa, entry.flux = m.pattern.y, m.pattern.abscissa, m.pattern.flux
        entry.quantity, entry.errors = quantity, m.pattern.errors
    return entry
