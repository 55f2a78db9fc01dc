"""Evaluates a filter on the columns of a table. The filter is parsed, and never executed."""

import difflib
import operator
import re
from typing import Any, NoReturn

import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.errors import InputError

TOKEN = re.compile(
    r"""\s*("[^"]*"|'[^']*'|[“‘][^”’]*[”’]|[<>=!]=|&&|\|\||[<>=!~&|()\[\],]|[^\s<>=!~&|()\[\],"']+)"""
)
COMPARISONS = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
QUOTATION_MARKS = "\"'“‘"
MAX_DEPTH = 50
EXAMPLE = """split == train and (frames > 100 or target in [a, "b c"])"""


def evaluate_filter(expression: str, table: Array) -> Array:
    """Return which rows of the structured array `table` satisfy `expression`.

    Args:
        expression: Comparisons of columns and values, joined by `and`, `or`, `not` and parentheses.
        table: The columns. Text is UTF-8 bytes.
    Raises:
        InputError: The expression is malformed, names no column, or compares text with a number.
    """
    parser = _Parser(expression, table)
    mask = parser.parse_disjunction(0)
    if parser.tokens:
        parser.fail(f"expected and, or, or the end, got {parser.tokens[-1]}")
    return mask


class _Parser:
    """A recursive-descent parser that evaluates as it parses. `tokens` is a stack."""

    def __init__(self, expression: str, table: Array) -> None:
        self._expression = expression
        self._table = table
        self._columns = {name.lower(): name for name in table.dtype.names or ()}
        self.tokens = TOKEN.findall(expression)[::-1]
        if TOKEN.sub("", expression).strip():
            self.fail("a quotation mark is not closed")

    def fail(self, reason: str) -> NoReturn:
        raise InputError(f"--where {self._expression[:200]!r}: {reason[:1000]}")

    def parse_disjunction(self, depth: int) -> Array:
        mask = self._parse_conjunction(depth)
        while self._accept_token("or", "|", "||"):
            mask = mask | self._parse_conjunction(depth)
        return mask

    def _parse_conjunction(self, depth: int) -> Array:
        mask = self._parse_term(depth)
        while self._accept_token("and", "&", "&&"):
            mask = mask & self._parse_term(depth)
        return mask

    def _parse_term(self, depth: int) -> Array:
        if depth > MAX_DEPTH:
            self.fail(f"it is nested too deeply; the limit is {MAX_DEPTH} levels")
        if self._accept_token("not", "!", "~"):
            return ~self._parse_term(depth + 1)
        if self._accept_token("("):
            mask = self.parse_disjunction(depth + 1)
            self._expect_token(")")
            return mask
        left = self._pop_operand()
        is_negated = self._accept_token("not")
        if is_negated or self._accept_token("in"):
            if is_negated:
                self._expect_token("in")
            masks = [self._compare(left, "==", value) for value in self._parse_list()]
            return np.asarray(np.any(masks, axis=0) != bool(is_negated))
        masks = []
        while symbol := self._accept_token(*COMPARISONS):  # As in 100 < frames < 200.
            right = self._pop_operand()
            masks.append(self._compare(left, symbol, right))
            left = right
        if not masks and self._get_column(left).dtype.kind != "b":
            self.fail(f"expected a comparison after {left}, as in: {EXAMPLE}")
        return np.asarray(np.all(masks, axis=0)) if masks else self._get_column(left)

    def _parse_list(self) -> list[str]:
        closing = ")" if self._expect_token("[", "(") == "(" else "]"
        values = [self._pop_operand()]
        while self._accept_token(",") and self.tokens[-1:] != [closing]:
            values.append(self._pop_operand())
        self._expect_token(closing)
        return values

    def _compare(self, left: str, symbol: str, right: str) -> Array:
        is_reversed = left.lower() not in self._columns and right.lower() in self._columns
        name, token = (right, left) if is_reversed else (left, right)
        column = self._get_column(name)
        is_text = column.dtype.kind == "S"
        value: Any = token[1:-1] if token[0] in QUOTATION_MARKS else token
        if not is_text and token.lower() in self._columns:
            if (value := self._get_column(token)).dtype.kind == "S":
                self.fail(f"{name} holds numbers, but {token} holds text")
        elif not is_text:
            value = self._parse_number(name, value)
        elif token.isdecimal() and np.strings.isdigit(column).all():  # As in id < 100.
            column = column.astype(float)
            value = float(token)
        else:
            value = value.encode("utf-8", "backslashreplace")
        return np.asarray(
            COMPARISONS[symbol](*((value, column) if is_reversed else (column, value)))
        )

    def _parse_number(self, name: str, text: str) -> float:
        try:
            return float({"true": "1", "false": "0"}.get(text.lower(), text.replace("−", "-")))
        except ValueError:
            self.fail(f"{name} holds numbers, but is compared with {text}")

    def _get_column(self, name: str) -> Array:
        if name.lower() not in self._columns:
            matches = difflib.get_close_matches(name.lower()[:60], self._columns, 1)
            hint = f"Did you mean {matches[0]}? " if matches else ""
            self.fail(f"there is no column {name[:60]}. {hint}Columns: {', '.join(self._columns)}")
        return self._table[self._columns[name.lower()]]

    def _pop_operand(self) -> str:
        if not self.tokens or self.tokens[-1][0] in "<>=!~&|()[],":
            self.fail(
                f"expected a column or a value, got {self._describe_token()}. Example: {EXAMPLE}"
            )
        return str(self.tokens.pop())

    def _accept_token(self, *expected: str) -> str:
        return self.tokens.pop() if self.tokens and self.tokens[-1].lower() in expected else ""

    def _expect_token(self, *expected: str) -> str:
        token = self._accept_token(*expected)
        return token or self.fail(f"expected {expected[0]}, got {self._describe_token()}")

    def _describe_token(self) -> str:
        return self.tokens[-1] if self.tokens else "the end"
