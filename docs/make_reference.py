"""Writes the reference pages that come from the code. Run it with `make reference`."""

import ast
import inspect
import itertools
import re
import runpy
from pathlib import Path

import sva_bluesky as sva
from sva_bluesky.cli.main import app
from sva_bluesky.dashboard.client import Client

NOTE = "`make reference` writes this page from the code."
GROUPS = {
    "At a beamline": "explore connect LiveView load open_tiled",
    "Data that you already have": "analyse read",
    "A campaign": "Campaign Axis Suggestion Maximise Minimise Target plot scientific_value load_distance",
    "Answers": "Transition Kind Change How Gap Lag Unplaced Phases RegionMap Boundary",
    "Your own code": "Strategy CampaignState Acquisition FrameReducer FileReader",
    "Errors": "UserError",
}
# Their fields and keywords are options, which have a page of their own.
WITH_OPTIONS = {
    sva.explore,
    sva.analyse,
    sva.read,
    sva.Campaign,
    sva.Axis,
    sva.Maximise,
    sva.Minimise,
    sva.Target,
}
WITH_METHODS = {sva.Campaign, sva.RegionMap, Client}
INTERNAL = {"from_config"}


def parameters(function, options=False):
    """Names and defaults. The annotations are left to editors."""
    shown = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and not (options and parameter.kind is parameter.KEYWORD_ONLY)
    ]
    text = str(inspect.Signature(shown)).replace(", /", "").replace("'", '"')
    return f"{text[:-1]}, **options)" if options else text


def description(thing):
    """The docstring without its list of options, and with its examples as blocks of code."""
    text = re.split(r"\n+.+\n-{3,}\n", inspect.getdoc(thing))[0]
    return re.sub(r"(?m)(?:^    .*\n?)+", lambda m: f"```\n{inspect.cleandoc(chr(10) + m[0])}\n```\n", text)


def members(cls):
    """Each field that has a docstring, and the methods that users call."""
    body = ast.parse(inspect.getsource(cls)).body[0].body
    for field, text in itertools.pairwise(body):
        if isinstance(field, ast.AnnAssign | ast.Assign) and isinstance(text, ast.Expr):
            name = field.target.id if isinstance(field, ast.AnnAssign) else field.targets[0].id
            yield name, text.value.value
    if cls in WITH_METHODS or getattr(cls, "_is_protocol", False):
        for name in (node.name for node in body if isinstance(node, ast.FunctionDef)):
            if name == "__call__" or not (name.startswith("_") or name in INTERNAL):
                method = getattr(cls, name)
                call = name if isinstance(method, property) else name + parameters(method)
                yield call, inspect.getdoc(method) or ""


def table(cls):
    rows = [f"| `{name}` | {' '.join(text.split())} |" for name, text in members(cls)]
    return ["| Member | Meaning |", "|---|---|", *rows, ""] if rows else []


def entry(name):
    thing = getattr(sva, name)
    is_class, options = inspect.isclass(thing), thing in WITH_OPTIONS
    lines = [f"### {name}\n"]
    if not is_class or thing in (sva.Campaign, sva.LiveView):
        lines.append(f"`sva.{name}{parameters(thing, options)}`\n")
    lines.append(description(thing) + "\n")
    if options:
        lines.append("[Options](options.md) lists its options.\n")
    if thing is sva.connect:
        lines += [description(Client) + "\n", *table(Client)]
    return lines + (table(thing) if is_class and (thing is sva.Campaign or not options) else [])


def api():
    named = " ".join(GROUPS.values()).split()
    assert sorted(named) == sorted(sva.__all__), "put each public name into one of GROUPS"
    lines = [
        "# Python names\n",
        "Start with `import sva_bluesky as sva`. In shapes such as (n, d), n counts the measurements and d",
        f"the axes. {NOTE}\n",
    ]
    for title, names in GROUPS.items():
        lines += [f"## {title}\n", *itertools.chain.from_iterable(map(entry, names.split()))]
    return "\n".join(lines)


def commands():
    listed = app.generate_docs(output_format="markdown")
    return f"""\
# Commands

`sva COMMAND --help` prints the same text. {NOTE}

| Exit status | Meaning |
|---|---|
| 0 | The command is done. |
| 1 | A campaign gave up after failures. With a traceback, it is a bug in this package. |
| 2 | The input has a mistake. The message names the cause. |
| 130 | You pressed Ctrl-C. |

{listed[listed.index("* [`demo`]") :].rstrip()}
"""


def pages():
    options = runpy.run_path(str(Path(__file__).with_name("options_page.py")))["page"]
    return {"api.md": api(), "commands.md": commands(), "options.md": options()}


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / "reference" / name).write_text(text, encoding="utf-8")
