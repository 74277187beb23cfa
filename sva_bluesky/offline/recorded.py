"""The measurements in a campaign's journal, even while it runs."""

from contextlib import ExitStack, closing
from pathlib import Path

from ..readers.entry import Entry, quantity_of
from ..storage.folder import JOURNAL, read_settings
from ..storage.journal import Journal
from ..storage.records import Measurement
from .options import LoadedData


class Recorded:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._settings, self._name = read_settings(folder), folder.resolve().name
        self._journal = stack.enter_context(closing(Journal(folder / JOURNAL, read_only=True)))
        self._version: int | None = None

    def poll(self, filling: bool = False) -> bool:
        before, self._version = self._version, self._journal.version()
        return before != self._version

    def haul(self, filling: bool = False) -> LoadedData:
        label = self._journal.get("abscissa_label") or ""
        units = {axis.name: axis.units for axis in self._settings.axes}
        entries = [as_entry(m, quantity_of(label) or label, units) for m in self._journal.measurements()]
        return LoadedData(entries, [], self._settings, self._settings.source.get("sample") or self._name)


def as_entry(m: Measurement, quantity: str, units: dict[str, str]) -> Entry:
    entry = Entry(
        m.run, position=dict(m.position), units=units, refusal=m.refusal, seq_num=m.seq_num, time=m.time
    )
    entry.recorded = {"branch": m.branch, "mode": m.mode, "others": m.others}
    entry.failure = m.failure or entry.failure
    if m.pattern:
        entry.y, entry.abscissa, entry.flux = m.pattern.y, m.pattern.abscissa, m.pattern.flux
        entry.quantity = quantity
    return entry
