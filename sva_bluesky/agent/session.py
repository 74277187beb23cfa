"""One stretch of a campaign in its folder: from opening it to the exports."""

import logging
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from ..beamline import tiled_client
from ..config.run import RunConfig
from ..science.results.findings import Findings, count
from ..storage.exports import export
from ..storage.folder import Folder, replacing
from ..storage.settings import Settings
from .intake import Intake
from .loop import Agent, always
from .prior import add_prior
from .run_filter import Wanted

log = logging.getLogger(__name__)
Draw = Callable[[Findings, Path], None]
FEW_RUNS = 5  # each takes Tiled about half a second
PACKAGES = ("sva-bluesky", "bluesky", "botorch", "numpy", "ophyd", "pyFAI", "scipy", "torch")


class Session:
    """Building it reads files and takes the folder. It is slow, so keep it off the RunEngine's thread.

    What an earlier process left pending stays so: only the runner knows whether that can still be measured.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        intake: Intake,
        config: RunConfig,
        wanted: Wanted = always,
        own: Wanted = always,
    ) -> None:
        self._intake, self._config = intake, config
        self._server = None if isinstance(config.tiled, bool | None) else tiled_client.connect(config.tiled)
        settings = replace(settings, source=settings.source | intake.describe())
        self.folder = Folder(folder, settings)
        try:
            settings = settings.with_models(self.folder.model_path)
            journal, versions = self.folder.journal, {name: version(name) for name in PACKAGES}
            title = settings.source.get("sample") or ""
            journal.set(title=title, versions=versions, path_map=intake.path_map, ending=None)
            self._label()
            add_prior(journal, settings, config.prior)
            self.agent = Agent(settings, journal, intake, config, wanted, own)
            self.agent.recover()
        except BaseException:
            self.folder.close()
            raise

    def _label(self) -> None:
        journal = self.folder.journal
        integrated = self._intake.integrates or "calibration_md" in (self._config.md or {})
        label = self._config.abscissa_label or (
            "Q (1/Å)" if integrated else journal.get("abscissa_label", "")
        )
        journal.set(abscissa_label=label)

    def close(self, draw: Draw | None, hurried: Callable[[], bool] = bool) -> Findings | None:
        """Keep everything, however the sitting ended, and say what was found."""
        agent = self.agent
        try:
            if agent.journal.broken:
                return None
            agent.ingest(last_try=True)
            agent.journal.set(ending=agent.ending, halted=not agent.completed)
            found = self._export(draw) if len(agent.campaign) else None
            lines = [f"Stopped: {agent.ending or 'interrupted'}."]
            if (failures := agent.journal.failures()) and not agent.gave_up:
                lines.append(f"{count(len(failures), 'attempt')} failed; the last: {failures[-1]}.")
            lines.append(f"The campaign is in {self.folder.path}")
            lines += found.lines() if found else ["Nothing was measured."]
            self._config.report("\n".join(lines))
            self._store(hurried)
            return found
        finally:
            self.folder.close()

    def _export(self, draw: Draw | None) -> Findings:
        journal, folder = self.folder.journal, self.folder.path
        self._label()
        found = journal.findings(self.agent.campaign)
        export(folder, found, journal.runs_used())
        if draw:
            with replacing(folder / "summary.png") as draft:
                draw(found, draft)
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
            report(
                f"Writing to Tiled ({place}) failed: {type(error).__name__}. The next sitting tries again."
            )
