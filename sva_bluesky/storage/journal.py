"""Everything that a campaign saw and decided. Each entry is one transaction."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ..beamline.proposal import Proposal, Verdict
from ..campaign import Campaign
from ..science.results.findings import Findings
from ..states import LIFE, Failure, ProposalState
from .database import Database
from .records import Decision, Measurement, as_pattern, pack, unpack

OPEN = "outcome IN ('waiting', 'approved', 'pending')"
USED = "refusal IS NULL AND NOT excluded"
PROPOSAL_JSON = "position", "via", "plan", "sweep"
MEASUREMENT_JSON = "position", "requested", "outcomes", "sweep", "time_s"
PAGE = 20  # rows read at once, so that a reader never holds the writer up for long


class Journal(Database):
    """One thread at a time writes. Any number may read, each with `read_only=True`."""

    # Documents

    def begin_run(self, start: Mapping[str, Any]) -> None:
        """A run that is heard again replaces the documents of the first hearing."""
        with self.transaction():
            self._write("DELETE FROM documents WHERE run=?", start["uid"])
            self._insert("runs", uid=start["uid"])
            self.add_document(start["uid"], "start", start)

    def add_document(self, run: str, name: str, doc: Mapping[str, Any]) -> None:
        with self.transaction(commit=name in ("event", "event_page", "stop")):
            self._insert("documents", run=run, name=name, body=pack(doc))

    def documents(self, run: str) -> Iterator[tuple[str, dict[str, Any]]]:
        # Row by row, since an event may hold an image, and the caller may write in between.
        for (row,) in self._rows("SELECT rowid FROM documents WHERE run=? ORDER BY 1", run):
            for name, body in self._rows("SELECT name, body FROM documents WHERE rowid=?", row):
                yield name, unpack(body)

    def finish_run(self, uid: str, whole: bool) -> None:
        """All that was heard of it is learned. It is `whole` if that was all of its events."""
        with self.transaction(commit=False):
            self._write("UPDATE runs SET whole=? WHERE uid=?", whole, uid)

    def has_run(self, uid: str) -> bool:
        """Whether hearing it again would add nothing."""
        return bool(self._runs("whole AND uid=?", uid))

    def unfinished_runs(self) -> list[str]:
        return self._runs("whole IS NULL")

    def open_runs(self) -> list[str]:
        return self._runs("NOT EXISTS (SELECT 1 FROM documents WHERE run = uid AND name = 'stop')")

    def runs_not_in(self, tiled: str) -> list[str]:
        return self._runs("uid NOT IN (SELECT run FROM stored WHERE tiled=?)", tiled)

    def _runs(self, condition: str, *values: Any) -> list[str]:
        query = f"SELECT uid FROM runs WHERE {condition} ORDER BY rowid"
        return [uid for (uid,) in self._rows(query, *values)]

    def mark_stored(self, run: str, tiled: str) -> None:
        self._insert("stored", run=run, tiled=tiled)

    # Suggestions and orders

    def add_suggestion(self, proposal: Proposal, verdict: Verdict, key: str | None = None) -> None:
        columns = vars(proposal) | {n: _json(getattr(proposal, n)) for n in PROPOSAL_JSON}
        ruling = {"accepted": verdict.accepted, "verdict": verdict.reason}
        state = ProposalState.APPROVED if proposal.approved else ProposalState.WAITING
        outcome = state if verdict.accepted else ProposalState.DROPPED
        self._insert("suggestions", time=time.time(), outcome=outcome, key=key, **columns, **ruling)

    def advance(self, id: int, state: ProposalState, **columns: Any) -> None:
        """A step of a suggestion's life. One that LIFE lacks changes nothing."""
        before = ", ".join(f"'{earlier}'" for earlier, later in LIFE.items() if state in later)
        changes = ", ".join(f"{name}=?" for name in ("outcome", *columns))
        update = f"UPDATE suggestions SET {changes} WHERE id=? AND outcome IN ({before})"
        self._write(update, state, *columns.values(), id)

    def dispatch(self, proposal: Proposal, beam_s: float) -> None:
        """It moves to the end of the table, which so keeps the order of the queue."""
        [(last,)] = self._rows("SELECT max(rowid) + 1 FROM suggestions")
        route = {"via": _json(proposal.via), "branch": proposal.branch}
        self.advance(proposal.id, ProposalState.PENDING, rowid=last, time=time.time(), beam_s=beam_s, **route)

    def excuse(self, position: Mapping[str, float], detail: str) -> None:
        """The tries at this position that were put down to the beam were no failures after all."""
        query = "SELECT id FROM suggestions WHERE position=? AND failure IN (?, ?)"
        for (id,) in self._rows(query, _json(position), Failure.BLANK, Failure.FAINT):
            self.advance(id, ProposalState.RELEASED, detail=detail, failure=None)

    def decisions(self, last: int = -1, only_open: bool = False) -> list[Decision]:
        """In the order made: all, or the `last` so many."""
        query = f"SELECT * FROM suggestions WHERE {OPEN if only_open else 1} ORDER BY rowid DESC LIMIT ?"
        return [_decision(row) for row in reversed(self._rows(query, last))]

    def proposals(self, **columns: Any) -> list[Proposal]:
        """Those with these values."""
        query = f"SELECT * FROM suggestions WHERE {' AND '.join(f'{name}=?' for name in columns)}"
        return [_decision(row).proposal for row in self._rows(query, *columns.values())]

    def route(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """The positions that were sent off, in order, and those that were read back.

        A sweep that was taken back is left out, or a one-way axis would skip its range.
        """
        query = "SELECT * FROM suggestions WHERE beam_s IS NOT NULL AND (sweep='null' OR outcome!=?)"
        sent = self._rows(f"{query} ORDER BY rowid", ProposalState.RELEASED)
        read = self._rows("SELECT position FROM measurements WHERE id IS NOT NULL")
        return [_decision(row).proposal.end for row in sent], [json.loads(at) for (at,) in read]

    def has_key(self, key: str) -> bool:
        return bool(self._rows("SELECT 1 FROM suggestions WHERE key=?", key))

    def next_id(self) -> int:
        return self._rows("SELECT coalesce(max(abs(id)) + 1, 0) FROM suggestions")[0][0]

    def failures(self) -> list[str]:
        query = "SELECT detail FROM suggestions WHERE outcome=? ORDER BY rowid"
        return [detail for (detail,) in self._rows(query, ProposalState.FAILED)]

    def add_order(self, author: str, body: str, verdict: Verdict) -> None:
        ruling = {"accepted": verdict.accepted, "verdict": verdict.reason}
        self._insert("orders", time=time.time(), author=author, body=body, **ruling)

    def orders(self, last: int = -1) -> list[dict[str, Any]]:
        """Each has its time, author, body, accepted and verdict."""
        rows = self._rows("SELECT * FROM orders ORDER BY rowid DESC LIMIT ?", last)
        return [dict(row) | {"body": json.loads(row["body"])} for row in reversed(rows)]

    # Measurements

    def add_measurements(self, measurements: Iterable[Measurement]) -> None:
        """Each replaces an earlier try of the same event."""
        with self.transaction():
            for m in measurements:
                columns = {name: value for name, value in vars(m).items() if name != "row"}
                columns |= {name: _json(columns[name]) for name in MEASUREMENT_JSON}
                columns["pattern"] = pack(vars(m.pattern)) if m.pattern else None
                columns["others"] = pack(m.others) if m.others else None
                self._insert("measurements", **columns)

    def filed_at(self, run: str, stream: str, seq_num: int) -> float | None:
        """The time of the event that is filed there. Its uid would not survive a replay from Tiled."""
        query = "SELECT time FROM measurements WHERE run=? AND stream=? AND seq_num=?"
        rows = self._rows(query, run, stream, seq_num)
        return rows[0][0] if rows else None

    def exclude(self, row: int, excluded: bool) -> bool:
        """False if there is no such good measurement."""
        update = "UPDATE measurements SET excluded=? WHERE row=? AND refusal IS NULL"
        return bool(self._write(update, excluded, row))

    def measurements(self, after: int = 0, every: bool = False) -> list[Measurement]:
        """Those in use, or `every` one, in the order taken. `after` is the row of the last one known."""
        query = f"SELECT * FROM measurements WHERE row > ? AND {1 if every else USED}"
        found: list[Measurement] = []
        while rows := self._rows(f"{query} ORDER BY 1 LIMIT {PAGE}", found[-1].row if found else after):
            found += map(_measurement, rows)
        return found

    def measurement(self, row: int) -> Measurement | None:
        return next(map(_measurement, self._rows("SELECT * FROM measurements WHERE row=?", row)), None)

    def prior(self) -> list[Measurement]:
        """Those that were taken before the campaign, and read from a file."""
        return list(map(_measurement, self._rows("SELECT * FROM measurements WHERE event = '' ORDER BY row")))

    def last_row(self) -> int:
        """It is at least the number of measurements that were ever filed."""
        return self._rows("SELECT coalesce(max(row), 0) FROM measurements")[0][0]

    def _used(self, column: str) -> list[Any]:
        return [
            cell for (cell,) in self._rows(f"SELECT {column} FROM measurements WHERE {USED} ORDER BY row")
        ]

    def runs_used(self) -> list[str]:
        """The run of each measurement in use."""
        return self._used("run")

    def rows_used(self) -> list[int]:
        return self._used("row")

    def findings(self, campaign: Campaign, phases: bool = False) -> Findings:
        """With the title, labels, notes and suggestions that it holds."""
        found = campaign.findings(self.get("title", ""), self.get("abscissa_label", ""), phases)
        ahead = self.get("next", [])
        rows = [[a.number(p["position"][a.name]) for a in found.axes] for p in ahead]
        return replace(
            found,
            next=np.array(rows) if rows else None,
            reasons=[point["reason"] for point in ahead],
            notes=self.get("notes", ()),
            earlier=[not event for event in self._used("event")][: len(campaign)],
            units=self._units() if found.optimum else {},
        )

    def _units(self) -> dict[str, str]:
        """Of the readings, as the first runs describe them."""
        rows = self._rows(f"SELECT body FROM documents WHERE name='descriptor' LIMIT {PAGE}")
        keys = {key: about for (body,) in rows for key, about in unpack(body).get("data_keys", {}).items()}
        return {key: str(about["units"]) for key, about in keys.items() if about.get("units")}

    def excluded(self) -> set[int]:
        """Their rows."""
        return {row for (row,) in self._rows("SELECT row FROM measurements WHERE excluded")}

    # Small state

    def get(self, name: str, default: Any = None) -> Any:
        rows = self._rows("SELECT value FROM state WHERE name=?", name)
        return json.loads(rows[0][0]) if rows else default

    def set(self, **values: Any) -> None:
        with self.transaction():
            for name, value in values.items():
                self._insert("state", name=name, value=_json(value))

    def standing(self, name: str, given: Any) -> Any:
        """What a person made of a setting, unless the setting itself has changed since."""
        then, value = self.get(f"ordered_{name}", (given, given))
        return value if then == given else given

    def override(self, name: str, given: Any, value: Any) -> None:
        self.set(**{f"ordered_{name}": (np.asarray(given).item(), value)})

    def version(self) -> int:
        """For a reader: it changes whenever the writer has committed something."""
        return self._rows("PRAGMA data_version")[0][0]


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False)


def _decoded(row: sqlite3.Row, as_json: Iterable[str], *flags: str) -> dict[str, Any]:
    return dict(row) | {name: json.loads(row[name]) for name in as_json} | {f: bool(row[f]) for f in flags}


def _decision(row: sqlite3.Row) -> Decision:
    columns = _decoded(row, PROPOSAL_JSON, "repeat", "insist", "approved")
    proposal = Proposal(**{field.name: columns[field.name] for field in fields(Proposal)})
    ruling = bool(row["accepted"]), row["verdict"], ProposalState(row["outcome"]), row["detail"]
    return Decision(row["time"], row["beam_s"], proposal, *ruling)


def _measurement(row: sqlite3.Row) -> Measurement:
    columns = _decoded(row, MEASUREMENT_JSON, "excluded")
    others = unpack(row["others"]) if row["others"] else {}
    columns["others"] = {key: as_pattern(pattern) for key, pattern in others.items()}
    columns["pattern"] = row["pattern"] and as_pattern(unpack(row["pattern"]))
    columns["failure"] = row["failure"] and Failure(row["failure"])
    return Measurement(**columns)
