"""Arithmetic written as text, such as "log(I0/It)". The text is parsed, and never run."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

MAX_LENGTH = 500
SPELLINGS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "×": "*", "^": "**"})
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
OPERATIONS: dict[Any, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power},
    **{ast.USub: np.negative, ast.UAdd: np.positive},
    **{"abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "log": np.log, "ln": np.log, "log10": np.log10},
}
ALLOWED = "names, numbers, + - * / **, abs, sqrt, exp, log or ln, and log10"
Values = Mapping[str, np.ndarray]
Term = Callable[[Values], Any]


class Expression:
    """It raises SyntaxError for what it cannot read. A `known` name may hold any character."""

    def __init__(self, text: str, known: Iterable[str]) -> None:
        """Names are replaced by numbered ones first, as Python's parser would refuse "yield" or "Cd/Se"."""
        self._words: list[str] = []
        names = "".join(f"{re.escape(name)}(?!\\w)|" for name in sorted(known, key=len, reverse=True) if name)
        word = rf"""(?P<quoted>"[^"]+"|'[^']+')|{names}(?P<number>{NUMBER})|\w+|#"""
        plain = " ".join(re.sub(word, self._numbered, text).translate(SPELLINGS).split())
        if len(text) > MAX_LENGTH or "\0" in plain:
            raise SyntaxError
        self.tree = ast.parse(plain, mode="eval").body

    def _numbered(self, found: re.Match[str]) -> str:
        if found["number"]:
            return f" {float(found['number']):.17e} "
        if found[0] == "and":
            return " and "
        self._words.append(found[0][1:-1] if found["quoted"] else found[0])
        return f" _{len(self._words) - 1} "

    def word(self, node: ast.expr) -> str | None:
        """The name as it was written, if the node is one."""
        if isinstance(node, ast.Name) and not re.fullmatch(r"_\d+", node.id):
            raise SyntaxError  # a number too large for a float
        return self._words[int(node.id[1:])] if isinstance(node, ast.Name) else None

    def term(self, node: ast.expr, use: Callable[[str], object]) -> Term:
        """The function that a node stands for. `use` is called with each name in it."""
        kind: Any
        match node:
            case ast.Constant(float(number)):
                return lambda _: number
            case ast.Name() if name := self.word(node):
                use(name)
                return itemgetter(name)
            case ast.BinOp(left, operator, right):
                kind, parts = type(operator), [left, right]
            case ast.UnaryOp(unary, operand):
                kind, parts = type(unary), [operand]
            case ast.Call(function, [argument], []):
                kind, parts = self.word(function), [argument]
            case _:
                raise SyntaxError
        if kind not in OPERATIONS:
            raise SyntaxError
        terms = [self.term(part, use) for part in parts]
        return lambda values: OPERATIONS[kind](*(term(values) for term in terms))
