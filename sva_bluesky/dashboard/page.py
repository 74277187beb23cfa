"""The HTML of the dashboard and of the report. Every script is in the page or comes from this machine."""

from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "static"), autoescape=True, undefined=StrictUndefined
)


def render(name: str, **context: Any) -> str:
    return _TEMPLATES.get_template(name).render(context)


def plotly_js() -> str:
    return (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
