"""Patterns that are worked out from several readings, such as "log(I0/It)"."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from ..beamline.runs.keys import is_array
from ..errors import SetupError
from ..science.expressions import ALLOWED, Expression, Term, Values


@dataclass(frozen=True)
class Formula:
    """What the option `pattern` names. A plain data key is a formula of itself."""

    text: str
    inputs: tuple[str, ...]  # data keys
    _term: Term

    @staticmethod
    def of(text: str, keys: Collection[str]) -> "Formula":
        """Text that is no formula is taken for a data key."""
        return _parse(text, frozenset(keys))

    @property
    def is_plain(self) -> bool:
        return self.inputs == (self.text,)

    def __call__(self, values: Values) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._term(values)

    def is_ratio(self) -> bool:
        """Whether it stays the same when all its inputs grow by one factor, as with a stronger beam."""
        values = {key: np.random.default_rng(n).uniform(1, 9, 20) for n, key in enumerate(self.inputs)}
        return np.allclose(self(values), self({key: 2 * v for key, v in values.items()}), equal_nan=True)


@lru_cache(64)
def _parse(text: str, keys: frozenset[str]) -> Formula:
    with suppress(SyntaxError, RecursionError):
        expression, inputs = Expression(text, keys), list[str]()
        term = expression.term(expression.tree, inputs.append)
        if inputs and text not in keys:
            return Formula(text, tuple(dict.fromkeys(inputs)), term)
    return Formula(text, (text,), itemgetter(text))


def why_lacking(patterns: Collection[str], keys: Collection[str]) -> str | None:
    """Why one of them cannot be had from these data keys."""
    for formula in (Formula.of(text, keys) for text in patterns):
        if missing := [key for key in formula.inputs if key not in keys]:
            which = "is" if formula.is_plain else f"uses {missing[0]!r}, which is"
            unread = formula.is_plain and set("()/*+") & set(formula.text)
            offered = (", ".join(sorted(keys)) or "nothing") + f". A formula may hold {ALLOWED}" * bool(
                unread
            )
            return f"pattern={formula.text!r} {which} not among the detectors' readings: {offered}"
    return None


def with_formulas(patterns: Collection[str], offered: Mapping[str, Any]) -> dict[str, Any]:
    """The data keys on offer, and one more for each formula that can be worked out from them."""
    found = dict(offered)
    for formula in (Formula.of(text, offered) for text in patterns if text not in offered):
        if all(key in offered for key in formula.inputs):
            inputs = [offered[key] for key in formula.inputs]
            if any(sum(n != 1 for n in about.get("shape") or ()) > 1 for about in inputs):
                raise SetupError(
                    f"pattern={formula.text!r} uses an image. A formula takes numbers and spectra"
                )
            widest = max(inputs, key=is_array)
            found[formula.text] = {key: widest[key] for key in ("dtype", "shape") if key in widest}
    return found
