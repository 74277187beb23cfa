"""Each option is defined once, and the signature, its docstring and the manual agree with that."""

import inspect
import runpy
from pathlib import Path

import sva_bluesky as sva
from sva_bluesky.config.reference import explore_options

DOCS = Path(__file__).parents[2] / "docs"


def test_the_signature_of_explore_has_every_option_with_its_default_and_meaning():
    options = {name: option for group in explore_options().values() for name, option in group.items()}
    given = [p for p in inspect.signature(sva.explore).parameters.values() if p.kind is not p.VAR_POSITIONAL]
    assert {p.name: p.default for p in given[1:]} == {
        name: option.default for name, option in options.items()
    }
    assert all(p.annotation is not p.empty for p in given)
    assert all(
        option.meaning and f"\n    {name}: " in sva.explore.__doc__ for name, option in options.items()
    )


def test_the_generated_pages_are_up_to_date():
    for name, page in runpy.run_path(str(DOCS / "make_reference.py"))["pages"]().items():
        assert (DOCS / "reference" / name).read_text(encoding="utf-8") == page, "run: make reference"
