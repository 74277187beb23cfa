"""The dashboard's HTTP API."""

import asyncio
import secrets
import socket
import threading
import time
from dataclasses import dataclass, replace
from typing import Annotated, Any

import uvicorn
from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer

from ..agent.adjudication.commands import Command, Whole
from ..agent.handle import Status
from ..beamline.proposal import Verdict
from ..plotting.plotly_backend import packed
from ..storage.records import Measurement
from .guard import Guard
from .reader import About, Log, patterns_of
from .scene import SceneCache, View, dumps, plotly_js, render

MAX_PATTERNS = 40  # in one request
LINGER_S = 20.0  # at the end, at most, for open pages to fetch the answer and the last patterns
QUIET_S = 1.5  # a page that has not asked for so long has all that it needs
POLICY = (
    "default-src 'none'; script-src 'nonce-{}'; style-src 'unsafe-inline'; img-src 'self' data: blob:; "
    "worker-src blob:; connect-src 'self'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
)


@dataclass(frozen=True)
class TimedStatus(Status):
    time: float  # on the agent's clock, for `until`
    version: str  # changes whenever the log may have


@dataclass(frozen=True)
class PatternData:
    row: int
    detector: str  # empty for the first
    abscissa: list[float] | None
    y: list[float | None]


def _json(content: Any) -> Response:
    return Response(dumps(content), media_type="application/json")


def make_app(scenes: SceneCache, token: str) -> FastAPI:
    reader = scenes.reader
    app = FastAPI(
        title="sva",
        description="Follow and steer a campaign. The token goes in the header, or in `?token=`.",
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # describes what Guard enforces
        docs_url=None,  # these two pages need the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # addresses hold the token
    )
    app.state.polled_at = -QUIET_S

    def measurement(row: int) -> Measurement:
        if found := reader.measurement(row):
            return found
        raise HTTPException(404, f"the journal has no measurement {row}")

    @app.exception_handler(RequestValidationError)
    def explain(request: Request, error: RequestValidationError) -> Response:
        causes = (f"{'.'.join(map(str, each['loc'][1:]))}: {each['msg']}" for each in error.errors()[:3])
        return JSONResponse({"detail": "; ".join(causes).lstrip(": ")[:1000]}, 422)

    @app.get("/", include_in_schema=False)
    def page(meanwhile: BackgroundTasks) -> Response:
        meanwhile.add_task(scenes.latest)  # while the browser loads Plotly
        nonce = secrets.token_hex(16)
        headers = {"Content-Security-Policy": POLICY.format(nonce), "Cache-Control": "no-store"}
        return HTMLResponse(render("dashboard.html", token=token, nonce=nonce), headers=headers)

    @app.get("/plotly.js", include_in_schema=False)
    def library() -> Response:
        return Response(plotly_js(), 200, {"Cache-Control": "private, max-age=86400"}, "text/javascript")

    @app.get("/api/about", response_model=About)
    def about() -> Response:
        """What stays the same while the agent runs."""
        return _json(reader.about())

    @app.get("/api/status", response_model=TimedStatus)
    def status(page: Annotated[bool, Query(include_in_schema=False)] = False) -> Response:
        """The state, the true positions and the budget. It never waits for the agent."""
        if page:
            app.state.polled_at = time.monotonic()
        return _json(TimedStatus(**vars(reader.status()), time=time.time(), version=reader.version()))

    @app.get("/api/log", response_model=Log)
    def log(after: int = 0, last: Annotated[int, Query(ge=0, le=100_000)] = 100) -> Response:
        """The measurements after a row, the open suggestions, and the last decisions and commands."""
        whole = reader.log(last)
        return _json(replace(whole, measurements=[m for m in whole.measurements if m.row > after]))

    @app.get("/api/view", response_model=View, responses={204: {"description": "It is still the known one."}})
    def view(known: str = "", fresh: bool = True) -> Response:
        """The answer, the values and the figures. `known` is the stamp of a view that the caller has.

        A `fresh` view has every measurement, and may take seconds. Otherwise the latest one comes at once.
        """
        scene = scenes.latest(fresh)
        if scene.view.stamp == known:
            return Response(status_code=204)
        return Response(scene.json, media_type="application/json")

    @app.get("/api/patterns", response_model=list[PatternData])
    def patterns(row: Annotated[list[Whole], Query(max_length=MAX_PATTERNS)]) -> Response:
        """Each measurement's pattern, from each of its detectors."""
        named = [(m.row, key, p) for m in map(measurement, row) for key, p in patterns_of(m).items()]
        return _json([PatternData(row, key, p.abscissa, p.y) for row, key, p in named])

    @app.get("/api/packed", include_in_schema=False)
    def packed_patterns(row: Annotated[list[Whole], Query(max_length=MAX_PATTERNS)]) -> Response:
        """The same in a tenth of the bytes, for a page to keep. Most patterns share one abscissa."""
        abscissae: dict[str | None, int] = {}
        curves = []
        for m in filter(None, map(reader.measurement, row)):
            for key, p in patterns_of(m).items():
                q = None if p.abscissa is None else packed(p.abscissa, "f8")["bdata"]
                which = abscissae.setdefault(q, len(abscissae))
                curves.append(
                    {"row": m.row, "detector": key, "abscissa": which, "y": packed(p.y, "f4")["bdata"]}
                )
        return _json({"abscissae": list(abscissae), "curves": curves})

    @app.get("/api/frame", response_class=Response, responses={200: {"content": {"image/png": {}}}})
    def frame(row: Whole) -> Response:
        """The raw frame, on a logarithmic scale. The status is 204 if that detector gave no image."""
        try:
            png = reader.frame(measurement(row))
        except (OSError, ValueError) as error:
            raise HTTPException(404, f"the frame cannot be read: {error}") from None
        return Response(png, media_type="image/png") if png else Response(status_code=204)

    @app.post("/api/orders")
    def steer(command: Command) -> Verdict:
        """Each command goes through the adjudicator and into the journal. None can pass a hard limit."""
        if reader.handle is None:
            raise HTTPException(405, "no agent is running here, so this dashboard is read-only")
        return reader.handle.steer(command)

    return app


def serve(listener: socket.socket, host: str, token: str, scenes: SceneCache, over: threading.Event) -> None:
    """Until `over` is set."""
    app = make_app(scenes, token)
    headers = [("X-Content-Type-Options", "nosniff"), ("Referrer-Policy", "no-referrer")]
    plain: dict[str, Any] = {"log_config": None, "access_log": False, "lifespan": "off", "ws": "none"}
    config = uvicorn.Config(Guard(app, host, token), headers=headers, timeout_graceful_shutdown=5, **plain)
    server = uvicorn.Server(config)

    async def run() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        while not (over.is_set() or serving.done()):
            await asyncio.sleep(0.1)
        # A page stops asking once it has drawn the end.
        deadline = time.monotonic() + LINGER_S
        while scenes.reader.handle and time.monotonic() < min(deadline, app.state.polled_at + QUIET_S):
            await asyncio.sleep(0.1)
        server.should_exit = True
        await serving

    asyncio.run(run())
