"""One stretch of a campaign in its folder: from opening it to the exports."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..beamline import archive
from ..beamline.devices import Drive
from .exports import export
from .findings import Findings, count
from .folder import Folder, replacing
from .intake import Intake
from .loop import Agent
from .request import Request
from .settings import Settings

log = logging.getLogger(__name__)
Draw = Callable[[Findings, Path], None]


class Sitting:
    """Building it reads files and takes the folder. It is slow, so keep it off the RunEngine's thread."""

    def __init__(self, request: Request, drives: Sequence[Drive], options: dict[str, Any]) -> None:
        self._request, conduct = request, request.conduct
        intake = Intake(request.reduction, {drive.axis.name: drive.miss for drive in drives})
        self._server = None if isinstance(conduct.tiled, bool | None) else archive.connect(conduct.tiled)
        detectors = [detector.name for detector in request.detectors]
        source = {"sample": request.sample, "detectors": detectors, **intake.describe()}
        settings = Settings(tuple(drive.axis for drive in drives), options, source)
        self._folder = Folder(request.folder, settings)
        try:
            self.agent = Agent(settings, self._folder.journal, intake, conduct.max_failures)
            self.agent.recover()
            self._folder.end_open_runs()
        except BaseException:
            self._folder.close()
            raise

    def close(self, draw: Draw | None) -> Findings | None:
        """Keep everything, however the sitting ended, and say what was found."""
        agent, conduct = self.agent, self._request.conduct
        try:
            agent.learn(last_try=True)
            agent.release(agent.ending or "the run ended early")
            agent.journal.set(ending=agent.ending)
            found = self._export(draw) if len(agent.campaign) else None
            lines = [f"Stopped: {agent.ending or 'interrupted'}."]
            if (failures := agent.journal.failures()) and not agent.gave_up:
                lines.append(f"{count(len(failures), 'attempt')} failed; the last: {failures[-1]}.")
            lines += [*self._store(), f"The campaign is in {self._folder.path}"]
            conduct.report("\n".join([*lines, *(found.lines() if found else ["Nothing was measured."])]))
            return found
        finally:
            self._folder.close()

    def _export(self, draw: Draw | None) -> Findings:
        request, agent, folder = self._request, self.agent, self._folder.path
        integrated = request.reduction.poni or "calibration_md" in (request.conduct.md or {})
        label = request.conduct.abscissa_label or ("Q (1/Å)" if integrated else "")
        found = Findings.of(agent.campaign, request.sample or "", label)
        export(folder, found, [measurement.run for measurement in agent.journal.measurements()])
        if draw:
            with replacing(folder / "summary.png") as draft:
                draw(found, draft)
        return found

    def _store(self) -> list[str]:
        self._folder.end_open_runs()
        place = archive.address(self._server)
        if self._request.conduct.tiled in (False, None) or not self.agent.journal.runs_not_in(place):
            return []
        try:
            with self._folder.tiled(self._server):
                return []
        except Exception as error:  # the documents are safe in the journal
            if self._server is None:  # a named server's errors may quote its key
                log.exception("Writing to the embedded Tiled failed")
            return [
                f"Writing to Tiled ({place}) failed: {type(error).__name__}. The next sitting will try again."
            ]
