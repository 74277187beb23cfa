"""Constraints written as text, such as "x + y <= 1". The text is parsed, and never run."""

import ast
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter

import numpy as np

from ...config.axis import Axis
from ...errors import UserError
from ..expressions import ALLOWED, MAX_LENGTH, Expression, Term, Values

MAX_CONSTRAINTS = 100
ROUNDING = 1e-12


class Constraint:
    """One comparison. `names` are the axes and outcomes in it."""

    def __init__(
        self, text: str, sides: Sequence[ast.expr], sign: ast.cmpop, whole: Expression, axes: Sequence[Axis]
    ) -> None:
        self.text, self._sign, self._whole = text, type(sign), whole
        if self._sign in (ast.Is, ast.IsNot, ast.In, ast.NotIn):
            raise SyntaxError
        self.names: list[str] = []
        self._categorical = {axis.name: axis for axis in axes if axis.choices}
        self._sides = sides[::-1] if self._sign in (ast.Gt, ast.GtE) else sides
        self._small, self._large = self._choice() or map(self._term, self._sides)
        if not self.names:
            raise UserError(f"the constraint {text!r} names no axis or outcome")

    @property
    def is_equality(self) -> bool:
        return self._sign is ast.Eq

    def _choice(self) -> tuple[Term, Term] | None:
        """The two sides of `solvent != "water"`."""
        for one, other in (self._sides, self._sides[::-1]):
            if (axis := self._categorical.get(self._whole.word(one) or "")) and self._sign in (
                ast.Eq,
                ast.NotEq,
            ):
                index = axis.number(
                    other.value if isinstance(other, ast.Constant) else self._whole.word(other)
                )
                self.names.append(axis.name)
                return itemgetter(axis.name), self._term(ast.Constant(index))
        return None

    def _term(self, node: ast.expr) -> Term:
        return self._whole.term(node, self._use)

    def _use(self, name: str) -> None:
        if name in self._categorical:
            raise UserError(f"{self.text!r}: compare {name} with one of its choices, by == or !=")
        self.names += [] if name in self.names else [name]

    def margin(self, values: Values) -> np.ndarray:
        """By how much it holds: below 0 where it does not, and -inf where it has no value."""
        with np.errstate(all="ignore"):
            small, large = self._small(values), self._large(values)
            margin = large - small
            if self._sign in (ast.Eq, ast.NotEq):
                margin = np.abs(margin) - ROUNDING * (np.abs(small) + np.abs(large))
                margin = -margin if self.is_equality else margin
        return np.where(np.isnan(margin), -np.inf, margin)

    def holds(self, values: Values, forgiving: bool = False) -> np.ndarray:
        """`forgiving` lets 0.1 + 0.2 <= 0.3 pass, as whoever typed that position would expect."""
        margin = self.margin(values)
        if self._sign in (ast.Lt, ast.Gt, ast.NotEq):
            return margin > 0
        return margin >= -forgiving * ROUNDING * sum(np.abs(values[name]) for name in self.names)

    def bounds(self) -> tuple[float, float]:
        """The range of its one name if it is as plain as "T <= 250", and otherwise all numbers."""
        small, large = (any(isinstance(n, ast.Name) for n in ast.walk(side)) for side in self._sides)
        if small != large and self._sign not in (ast.Eq, ast.NotEq):
            with np.errstate(all="ignore"):
                if isinstance(self._sides[0], ast.Name):
                    return -np.inf, float(self._large({}))
                if isinstance(self._sides[1], ast.Name):
                    return float(self._small({})), np.inf
        return -np.inf, np.inf


def parse(texts: Sequence[str], axes: Sequence[Axis]) -> list[Constraint]:
    if len(texts) > MAX_CONSTRAINTS or any(len(text) > MAX_LENGTH for text in texts):
        raise UserError(f"at most {MAX_CONSTRAINTS} constraints are taken, of {MAX_LENGTH} characters each")
    return [constraint for text in texts for constraint in _comparisons(text, axes)]


def _comparisons(text: str, axes: Sequence[Axis]) -> list[Constraint]:
    try:
        whole = Expression(text, [axis.name for axis in axes])
        tree = whole.tree
        found = []
        for part in tree.values if isinstance(tree, ast.BoolOp) else [tree]:
            if not isinstance(part, ast.Compare):
                raise SyntaxError
            pairs = zip(pairwise([part.left, *part.comparators]), part.ops, strict=True)
            found += [Constraint(text, sides, sign, whole, axes) for sides, sign in pairs]
        return found
    except (SyntaxError, RecursionError):
        raise UserError(
            f'cannot read the constraint {text!r}: write a comparison such as "x + 2*y <= 1", from {ALLOWED}'
        ) from None
