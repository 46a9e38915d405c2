"""Reads the text of a formula: its columns, its likely slips, and whether it is safe to run."""

import ast
import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple, Self

from formulaic.parser.algos import tokenize
from formulaic.parser.types import Token

from rll_jax.errors import InputError, blaming

# Finds the columns in a formula, and passes over strings, functions' names and keywords.
_NAME = re.compile(
    r"""'[^']*'|"[^"]*"|`(?P<quoted>[^`]+)`"""
    r"|(?<![\w.])(?!(?:True|False|None)\b)(?P<bare>[^\W\d][\w.]*+)(?!\s*(?:\(|=[^=]))"
)
_ALIAS = re.compile(r"_column\d+_")
_LOGGED = re.compile(rf"\blog(?:2|10)?\(\s*({_ALIAS.pattern})\s*\)")
_CARET_ON_NUMBER = re.compile(r"\^\s*-?\.?\d")

_OF_NUMBERS = "log log2 log10 log1p exp exp2 sqrt abs round"
_ONLY_IN_NUMPY = (
    "expm1 cbrt square power absolute sign floor ceil sin cos tan tanh arcsinh minimum maximum "
    "clip where isin digitize mean median std min max"
)
_TRANSFORMS = "I C s base center scale standardize poly bs cr cs cc"
_CODINGS = "Treatment Sum Helmert Diff Poly"
_SAFE_FUNCTIONS = {
    *f"{_OF_NUMBERS} {_TRANSFORMS} {_CODINGS}".split(),
    *(f"np.{x}" for x in f"{_OF_NUMBERS} {_ONLY_IN_NUMPY}".split()),
    *(f"contr.{x}" for x in _CODINGS.lower().split()),
}
_SAFE_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple)


class Aliased(NamedTuple):
    """A formula with a plain name for each column.

    Attributes:
        formula: As the user wrote it.
        plain: With the aliases. This is what is run.
        columns: The columns by their aliases.
    """

    formula: str
    plain: str
    columns: dict[str, str]

    @classmethod
    def of(cls, formula: str) -> Self:
        """Runs no part of the formula."""
        aliases: dict[str, str] = {}

        def alias(match: re.Match[str]) -> str:
            name = match["quoted"] or match["bare"]
            return aliases.setdefault(name, f"_column{len(aliases)}_") if name else match[0]

        plain = _NAME.sub(alias, formula)
        return cls(formula, plain, {x: name for name, x in aliases.items()})

    def named(self, text: str) -> str:
        """Puts the columns' own names back into a label or a message."""
        return _ALIAS.sub(lambda x: self.columns.get(x[0], x[0]), text)

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Puts them back into the message of any InputError in the block."""
        try:
            yield
        except InputError as error:
            raise InputError(self.named(str(error))) from None

    def typed(self, code: str) -> str:
        """Puts them back as one would type them in a formula."""
        odd = {x for x, name in self.columns.items() if not name.replace(".", "_").isidentifier()}
        return self.named(_ALIAS.sub(lambda x: f"`{x[0]}`" if x[0] in odd else x[0], code))

    @property
    def logged(self) -> list[str]:
        """The aliases of the columns whose log is taken."""
        return _LOGGED.findall(self.plain)

    @property
    def has_caret_for_power(self) -> bool:
        """Whether Python is given x^2, which it reads as an exclusive or."""
        return any(map(_CARET_ON_NUMBER.search, self._code()))

    def idle_powers(self) -> Iterator[tuple[str, str]]:
        """Yields each lone term that is raised to a power, and that power.

        A formula's ^ crosses terms with each other, and so leaves a lone one as it is.

        >>> list(Aliased.of("(a + b)^2 + year^3 + I(age**2)").idle_powers())
        [('year', '3')]
        """
        tokens = [x.token for x in tokenize(self.plain)]
        for place in range(1, len(tokens) - 1):
            if tokens[place] in ("^", "**"):
                is_bracketed = tokens[place - 1] == ")"
                if not is_bracketed or tokens[place - 3] == "(":
                    yield self.typed(tokens[place - 1 - is_bracketed]), tokens[place + 1]

    def unsafe_part(self) -> str | None:
        """The first part that is no column, value, arithmetic, comparison or usual transform.

        Raises:
            InputError: If the formula cannot be read.
        """
        if "`" in self.plain:  # formulaic rewrites code around one, after it was checked here.
            return "`"
        with blaming(f"The formula {self.formula!r}", "cannot be read"):
            for code in self._code():
                for part in _unsafe_parts(ast.parse(code.strip(), mode="eval").body):
                    return self.typed(ast.unparse(part))
        return None

    def _code(self) -> list[str]:
        # From the tokens, since formulaic's parser already runs some of what precedes a tilde.
        return [x.token for x in tokenize(self.plain) if x.kind is Token.Kind.PYTHON]


def _unsafe_parts(node: ast.expr, may_hold_quotes: bool = True) -> Iterator[ast.AST]:
    match node:
        case ast.Call(function, arguments, keywords):
            name = ast.unparse(function)
            if name not in _SAFE_FUNCTIONS:
                yield function
            yield from (x for x in keywords if x.arg is None or x.arg.startswith("_"))
            # formulaic pastes the calls of its transforms into code, between quotation marks.
            may_hold_quotes &= name in ("base", "I") or name.startswith("np.")
            for part in [*arguments, *(x.value for x in keywords)]:
                yield from _unsafe_parts(part, may_hold_quotes)
        case ast.Constant(str(text)):
            if {*text} & {*("`" if may_hold_quotes else "`'\"\\")}:
                yield node
        case ast.Constant(int() | float() | None):
            pass
        case ast.Name(name) if _ALIAS.fullmatch(name):
            pass
        case _ if isinstance(node, _SAFE_SYNTAX):
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.expr):
                    yield from _unsafe_parts(child, may_hold_quotes)
        case _:
            yield node


def require_safe(formula: str) -> None:
    """Raises InputError for a formula from a flag file that could do more than make covariates."""
    if part := Aliased.of(formula).unsafe_part():
        raise InputError(
            f"A flag file runs no code, so its `effects` may not use {part!r}. It may use columns, "
            "arithmetic, comparisons and transforms such as log, C, s, base and I. If you trust "
            f"the formula {formula!r}, type it after the flag file."
        )
