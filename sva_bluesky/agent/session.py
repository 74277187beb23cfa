"""One stretch of a campaign in its folder: from opening it to the exports."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from ..beamline import tiled_client
from ..beamline.elapsed import zero_of
from ..config.run import RunConfig
from ..science.results.findings import Findings, count
from ..states import Ending
from ..storage.exports import export
from ..storage.folder import Folder, replacing
from ..storage.settings import Settings
from .handle import Status
from .intake import Intake
from .loop import Agent, Scope
from .prior import add_prior

log = logging.getLogger(__name__)
FEW_RUNS = 5  # each takes Tiled about half a second
PACKAGES = ("sva-bluesky", "bluesky", "botorch", "numpy", "ophyd", "pyFAI", "scipy", "torch")


class Session:
    """Building it reads files and takes the folder. It is slow, so keep it off the RunEngine's thread.

    What an earlier process left pending stays so: only the runner knows whether that can still be measured.
    """

    def __init__(
        self, folder: Path, settings: Settings, intake: Intake, config: RunConfig, scope: Scope | None = None
    ) -> None:
        self._intake, self._config = intake, config
        self._server = None if isinstance(config.tiled, bool | None) else tiled_client.connect(config.tiled)
        settings = replace(settings, source=settings.source | intake.describe())
        self.folder = Folder(folder, settings)
        try:
            settings = settings.with_models(self.folder.model_path)
            journal, versions = self.folder.journal, {name: version(name) for name in PACKAGES}
            title = settings.source.get("sample") or ""
            journal.set(
                title=title, versions=versions, path_map=intake.reduction.paths, ending=None, position=None
            )
            self._label()
            add_prior(journal, settings, config.prior)
            self.agent = Agent(settings, journal, intake, config, scope)
            self.agent.recover()
        except BaseException:
            self.folder.close()
            raise

    def elapsed_zero(self) -> float:
        """The Unix time from which time as an axis counts."""
        zero = zero_of(self.folder.journal.get("zero"), self.agent.campaign.spent_s)
        self.folder.journal.set(zero=zero)
        return zero

    def _label(self) -> None:
        calibrated = "calibration_md" in (self._config.md or {}) and not self._intake.reduction.reducer
        if label := self._config.abscissa_label or (
            "Q (1/Å)" if calibrated or self._intake.integrates else self._intake.abscissa_label
        ):
            self.folder.journal.set(abscissa_label=label)

    def close(self, last: Status | None = None, hurried: Callable[[], bool] = bool) -> Findings | None:
        """Keep everything, however the session ended, and say what was found."""
        agent, journal = self.agent, self.agent.journal
        try:
            if journal.broken:
                return None
            agent.ingest(last_try=True)
            kind, reason = agent.ending or (Ending.ERROR, None)
            if last:
                agent.keep_time(last.spent_s, final=True)
            if last and (kind is Ending.BUDGET or not kind.as_planned):  # or else it is at its last point
                known = {n: v for n, v in last.positions.items() if isinstance(v, str) or math.isfinite(v)}
                journal.set(position=known)
            journal.set(ending=reason, halted=not kind.as_planned)
            found = self._export() if len(agent.campaign) else None
            lines = [f"Stopped: {reason or 'interrupted'}."]
            if (failures := journal.failures()) and kind is not Ending.GAVE_UP:
                lines.append(f"{count(len(failures), 'attempt')} failed; the last: {failures[-1]}.")
            lines.append(f"The campaign is in {self.folder.path}")
            self._config.report("\n".join(lines + (found.lines() if found else ["Nothing was measured."])))
            self._store(hurried)
            return found
        finally:
            self.folder.close()

    def _export(self) -> Findings:
        self._label()
        found = self.folder.journal.findings(self.agent.campaign)
        export(self.folder.path, found, self.folder.journal.measurements())
        draw(self.folder.path, found)
        return found

    def _store(self, hurried: Callable[[], bool]) -> None:
        place, report = tiled_client.address(self._server), self._config.report
        if self._config.tiled in (False, None) or not (runs := self.agent.journal.runs_not_in(place)):
            return
        if self._server is not None:  # only the embedded store catches up when it is next opened
            hurried = bool
        if hurried():
            return
        if len(runs) > FEW_RUNS:
            report(f"Writing {len(runs)} runs to Tiled ({place}). The results above are already saved.")
        try:
            with self.folder.tiled(self._server, hurried):
                pass
        except Exception as error:  # the documents are safe in the journal
            if self._server is None:  # a named server's errors may quote its key
                log.exception("Writing to the embedded Tiled failed")
            why = tiled_client.describe(error)
            report(f"Writing to Tiled ({place}) failed: {why}. The next session tries again.")


def draw(folder: Path, found: Findings) -> None:
    from ..plotting.summary import draw_summary  # matplotlib is slow to load

    with replacing(folder / "summary.png") as draft:
        draw_summary(found, draft)
