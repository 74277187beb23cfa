"""The options that say how a sitting is run and kept. See docs/explore.md."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any
from urllib.parse import urlsplit

from ..errors import UserError
from ..science.space.axes import check_choice, check_number


@dataclass(frozen=True)
class RunConfig:
    folder: str | PathLike[str] | None = None
    md: Mapping[str, Any] | None = None
    sample: str | None = None
    abscissa_label: str = ""
    tiled: Any = True
    timeout_s: float | None = None
    file_timeout_s: float = 30.0
    beam_timeout_s: float = 6 * 3600.0
    max_failures: int = 9
    adjudicator: str = "auto"
    allowed_plans: Mapping[str, Any] = field(default_factory=dict)
    dashboard: bool | str = True
    webhook: str | None = None
    prior: Sequence[Mapping[str, Any]] = ()
    speedup: float | None = None
    progress: Callable[[Any, Any], None] | None = None
    report: Callable[[str], None] = print

    def __post_init__(self) -> None:
        check_number("max_failures", self.max_failures, least=1)
        check_number("file_timeout_s", self.file_timeout_s, least=0)
        check_number("beam_timeout_s", self.beam_timeout_s, least=0)
        check_choice("adjudicator", self.adjudicator, ("auto", "review", "paused"))
        for name in ("timeout_s", "speedup"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)
        _ = self.listens_on

    @property
    def listens_on(self) -> tuple[str, int]:
        """The dashboard's host and port. Port 0 is any free one."""
        try:
            address = urlsplit("//127.0.0.1" if self.dashboard in (True, False) else f"//{self.dashboard}")
            if address.hostname and isinstance(self.dashboard, bool | str):
                return address.hostname, address.port or 0
        except ValueError:
            pass
        raise UserError(f'dashboard takes true, false or "host:port", not {self.dashboard!r}')
