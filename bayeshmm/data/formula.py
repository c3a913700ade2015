"""Covariate formulas: parsed by formulaic, checked against an allow-list, and interpreted.

Formulas also come from saved files, so nothing here reaches ``eval``: `evaluate` walks the
checked syntax tree and can only call the functions in the tables below.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

_OPERATORS: dict[type, Callable] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.Mod: np.mod, ast.FloorDiv: np.floor_divide,
    ast.USub: np.negative, ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or,
    ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal,
    ast.Gt: np.greater, ast.GtE: np.greater_equal,
}  # fmt: skip
_MATH = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos")
_ELEMENTWISE: dict[str, Callable] = {
    "I": np.asarray,
    "offset": np.asarray,
    **{prefix + name: getattr(np, name) for name in _MATH for prefix in ("", "np.")},
}
_KNOTS = ("df", "knots", "lower_bound", "upper_bound")
# The options that each of the other functions takes, in positional order.
_OPTIONS = {
    "C": ("levels",),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    **dict.fromkeys(("cr", "cs", "cc"), _KNOTS),
    "poly": ("degree", "raw"),
    "center": (),
    "scale": (),
}
_NOT_NESTED = ("C", "offset", "bs", "cr", "cs", "cc", "poly")
_DEFAULTS: dict[str, dict[str, Any]] = {
    "bs": {"extrapolation": "clip"},  # a cubic would run away beyond the data
    **{name: {"constraints": "center"} for name in ("cr", "cs", "cc")},  # leave the intercept
}

# Each column name is swapped for an alias (_0, _1, ...) before parsing, so that any name works
# anywhere: `dist to water`, Solar.R, or a Python keyword.
_STRING = r"""'[^']*'|"[^"]*" """
_COLUMN = re.compile(
    rf"""{_STRING} | %in% | \d[\w.]* | (?:np\.pi|pi|True|False)(?![\w.])
    | `(?P<quoted>[^`]+)`
    | [^\W\d][\w.]*+(?=\s*(?:\(|=(?!=)))  # a function or an option
    | (?P<bare>[^\W\d][\w.]*)""",
    re.VERBOSE,
)
_ALIAS = re.compile(rf"{_STRING} | \b(_\d+)\b", re.VERBOSE)
_GROUP = re.compile(rf"{_STRING} | \(\s*1\s*\|\s*(_\d+)\s*\)", re.VERBOSE)
_GROUP_MARK = "_group"
_ONLY_INTERCEPTS = "only a random intercept for one grouping is supported, added as + (1 | ID)"


class Factor(NamedTuple):
    """One checked expression. A term is a product of these."""

    name: str
    node: ast.expr
    column: str | None  # the column itself, if the expression is just `x` or `C(x)`
    categorical: bool  # whether it is wrapped in C()
    levels: tuple | None  # the order given in C(x, levels=[...])


@dataclass(frozen=True)
class Formula:
    """The right-hand side of a model formula, checked at construction.

    Parameters
    ----------
    text : str
        For example ``"~ x + C(site) + bs(year, df=4) + offset(log(exposure)) + (1 | ID)"``.
        The ``~`` is optional and the intercept is always present. Terms combine with ``+``,
        ``:``, ``*`` and ``/``. Expressions may use arithmetic, comparisons, ``pi``, ``I``, ``C``,
        ``bs``, ``cr``, ``cs``, ``cc``, ``poly``, ``center``, ``scale``, ``offset``, ``log``,
        ``log1p``, ``log2``, ``log10``, ``exp``, ``sqrt``, ``abs``, ``sin`` and ``cos``.
        Back-quote a column name that holds spaces or operators.

    Attributes
    ----------
    columns : tuple of str
        Every column that the formula reads, the group column included.
    group : str or None
        The column of ``(1 | ID)``.
    """

    text: str
    columns: tuple[str, ...] = field(init=False, repr=False, compare=False)
    group: str | None = field(init=False, repr=False, compare=False)
    # For Design: the terms but the intercept, the offsets, and the columns that must be numbers.
    terms: tuple[tuple[Factor, ...], ...] = field(init=False, repr=False, compare=False)
    offsets: tuple[Factor, ...] = field(init=False, repr=False, compare=False)
    numeric: frozenset[str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        from formulaic.errors import FormulaicError

        if not isinstance(self.text, str):
            raise TypeError(f"A formula must be text such as '~ x'; got {self.text!r}.")
        try:
            parts = _Parser().parse(self.text)
        except (ValueError, SyntaxError, RecursionError, FormulaicError) as error:
            reason = error.msg if isinstance(error, SyntaxError) else str(error).split("\n")[0]
            raise ValueError(f"Cannot use the formula {self.text!r}: {reason}") from None
        for name, value in parts.items():
            object.__setattr__(self, name, value)


class _Parser:
    """Turns the text of one formula into its attributes."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # alias -> column
        self.used: set[str] = set()
        self.numeric: set[str] = set()

    def parse(self, text: str) -> dict[str, Any]:
        text = _COLUMN.sub(self.alias, text.strip().removeprefix("~"))
        groups = [self.names[alias] for alias in _GROUP.findall(text) if alias]
        text = _GROUP.sub(lambda match: _GROUP_MARK if match[1] else match[0], text)
        parsed = _split_terms(text)
        if ["1"] not in parsed:
            raise ValueError(
                "the intercept cannot be removed, because it holds each state's own level; "
                "drop the '0 +' or '- 1'."
            )
        marked = [term for term in parsed if _GROUP_MARK in " ".join(term)]
        if len(groups) > 1 or marked != [[_GROUP_MARK]] * len(groups):
            raise ValueError(f"{_ONLY_INTERCEPTS}.")

        terms, offsets = [], []
        for expressions in parsed:
            if expressions in (["1"], [_GROUP_MARK]):
                continue
            term = tuple(self.factor(expression) for expression in expressions)
            if not any(_function(factor.node) == "offset" for factor in term):
                terms.append(term)
            elif len(term) == 1:
                offsets.append(term[0])
            else:
                raise ValueError("an offset cannot be part of an interaction.")
        if self.used.intersection(groups):
            raise ValueError(f"{groups[0]!r} cannot be both the group and a covariate.")
        return {
            "columns": (*(name for name in self.names.values() if name in self.used), *groups),
            "group": groups[0] if groups else None,
            "terms": tuple(terms),
            "offsets": tuple(offsets),
            "numeric": frozenset(self.numeric),
        }

    def alias(self, match: re.Match) -> str:
        name = match["quoted"] or match["bare"]
        if name is None:
            return match[0]
        if name not in self.names.values():
            self.names[f"_{len(self.names)}"] = name
        return f"_{list(self.names.values()).index(name)}"

    def show(self, node: ast.AST) -> str:
        """An expression with the user's own column names."""
        return _ALIAS.sub(lambda match: self.names.get(match[0], match[0]), ast.unparse(node))

    def factor(self, expression: str) -> Factor:
        node = ast.parse(expression, mode="eval").body
        name, used = self.show(node), self.used
        self.used = set()
        categorical, levels = _function(node) == "C", None
        if isinstance(node, ast.Call) and categorical:
            levels = _options(node).get("levels")
            node = node.args[0]
        column = self.column(node)
        if column is None:
            self.check(node, nested=categorical)
        if not self.used and _function(node) != "offset":
            raise ValueError(f"{name} reads no column.")
        self.used |= used
        return Factor(name, node, column, categorical, None if levels is None else tuple(levels))

    def column(self, node: ast.expr) -> str | None:
        """If the node is an alias, put the column's name back in it and return that."""
        if not (isinstance(node, ast.Name) and node.id in self.names):
            return None
        name = self.names[node.id]
        node.id = f"`{name}`"  # the quotes keep a column named pi apart from the constant
        self.used.add(name)
        return name

    def check(self, node: ast.expr, nested: bool = True) -> None:
        """Refuse anything but allowed arithmetic on columns and numbers."""
        operands: list[ast.expr] = []
        if (name := self.column(node)) is not None:
            self.numeric.add(name)
            return
        match node:
            case ast.Name("pi") | ast.Attribute(ast.Name("np"), "pi"):
                pass
            case ast.Constant(int() | float()):
                pass
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [ast.Constant(str())]):
                if self.column(left) is None:
                    raise ValueError("only a column can be compared with text.")
            case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                operands = [left, right]
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                operands = [left, right]
            case ast.BinOp(_, ast.BitXor()):
                raise ValueError("write powers with **, as in I(x**2).")
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                operands = [operand]
            case ast.Call():
                _options(node)
                if nested and _function(node) in _NOT_NESTED:
                    raise ValueError(f"{_function(node)}() cannot be inside another expression.")
                operands = node.args[:1]
            case _:
                raise ValueError(f"{self.show(node)} is not allowed in a formula.")
        for operand in operands:
            self.check(operand)


def _split_terms(text: str) -> list[list[str]]:
    """Expand the formula's algebra into terms, each a list of expressions."""
    import formulaic
    from formulaic.parser.algos.tokenize import tokenize

    tokens = [(token.kind and token.kind.value, token.token) for token in tokenize(text)]
    for (before, previous), (kind, token) in pairwise([(None, ""), *tokens]):
        if kind == "operator" and "~" in token:  # formulaic would run a left-hand side's code
            raise ValueError("give only the right-hand side, as in '~ x'.")
        if kind == "operator" and "|" in token:
            raise ValueError(f"{_ONLY_INTERCEPTS}.")
        if token in ("**", "^") and before in ("name", "python"):  # it would silently mean x
            raise ValueError("write a power inside I(), as in I(x**2).")
        if previous.endswith("-") and token.startswith("offset("):  # it would silently be dropped
            raise ValueError("put the sign inside, as in + offset(-x).")
        if token == ".":
            raise ValueError("name the covariates instead of writing '.'.")
    terms: Any = formulaic.Formula(text)
    return [[factor.expr for factor in term.factors] for term in terms]


def _function(node: ast.expr) -> str | None:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def _options(call: ast.Call) -> dict[str, Any]:
    """Check a call against the allow-list, and return its literal options by name."""
    name = ast.unparse(call.func)
    if name not in _ELEMENTWISE and name not in _OPTIONS:
        known = ", ".join(["I", "offset", *_OPTIONS, *_MATH])
        raise ValueError(f"the function {name} is not allowed; use one of {known}.")
    allowed = _OPTIONS.get(name, ())
    given = [*zip(allowed, call.args[1:], strict=False), *((k.arg, k.value) for k in call.keywords)]
    if not 1 <= len(call.args) <= 1 + len(allowed) or any(key not in allowed for key, _ in given):
        extra = f" and the options {', '.join(allowed)}" if allowed else ""
        raise ValueError(f"{name}() takes one argument{extra}.")
    options = {}
    for key, value in given:
        items = value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
        literal = all(isinstance(getattr(item, "operand", item), ast.Constant) for item in items)
        if not literal or (key in ("levels", "knots")) == (items == [value]):
            example = "a plain list" if key in ("levels", "knots") else "a plain number"
            raise ValueError(f"{key}= in {name}() must be {example}.")
        options[str(key)] = ast.literal_eval(value)
    return options


def evaluate(node: ast.expr, data: Mapping[str, np.ndarray], learned: dict[str, dict]) -> Any:
    """Compute a checked expression on arrays.

    `learned` holds knots and means: the first evaluation fills it, and later ones reuse it.
    A spline or polynomial gives a matrix.
    """
    match node:
        case ast.Name("pi") | ast.Attribute():
            return np.pi
        case ast.Name(quoted):
            return data[quoted[1:-1]]
        case ast.Constant(str() as label):
            return np.array(label, dtype=object)
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Compare(left, [op], [right]):
            function, operands = _OPERATORS[type(op)], [left, right]
        case ast.BinOp(left, operator, right):
            function, operands = _OPERATORS[type(operator)], [left, right]
        case ast.UnaryOp(sign, operand):
            function, operands = _OPERATORS[type(sign)], [operand]
        case ast.Call(func, [operand, *_]) if ast.unparse(func) in _ELEMENTWISE:
            function, operands = _ELEMENTWISE[ast.unparse(func)], [operand]
        case ast.Call(_, [operand, *_]):
            state = learned.setdefault(ast.unparse(node), {})
            return _transform(node, evaluate(operand, data, learned), state)
    return np.asarray(function(*(evaluate(x, data, learned) for x in operands)), dtype=float)


def _transform(call: ast.Call, x: np.ndarray, state: dict) -> np.ndarray:
    """Apply one of formulaic's transforms that learn from the data."""
    from formulaic.transforms import TRANSFORMS

    if not np.isfinite(x).all():
        return x  # the caller names the bad row, which a transform would hide or spread
    name, options = ast.unparse(call.func), _options(call)
    if not state and max(options.get("df") or 0, options.get("degree") or 0) >= len(x):
        raise ValueError(f"it has too many coefficients for {len(x)} rows")
    transform: Any = TRANSFORMS[name]
    result = transform(x, **options, **_DEFAULTS.get(name, {}), _state=state)
    result = getattr(result, "__wrapped__", result)
    return np.column_stack(list(result.values())) if isinstance(result, dict) else result
