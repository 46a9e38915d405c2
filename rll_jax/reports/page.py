"""A report: one self-contained HTML page, and its tables beside it."""

import dataclasses
import functools
import itertools
import math
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from rll_jax import atomic
from rll_jax.reports import figure_files, folder, plots, spreadsheet


@dataclasses.dataclass(frozen=True, kw_only=True)
class About:
    """What every report says of its run.

    Attributes:
        title: The page's heading.
        doubts: What puts the results in doubt.
        tips: What would give far better ones.
        notes: What else the reader should be told.
        test_source: A sentence on where the scored examples came from.
        settings: Those that the run used.
    """

    title: str = "Report"
    doubts: Sequence[str] = ()
    tips: Sequence[str] = ()
    notes: Sequence[str] = ()
    test_source: str = ""
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)


class Page:
    """A page that is ready to show or save.

    Args:
        template: The name of a file in `templates`.
        tables: By file name, columns or a finished file to copy.
        figures: By name, what draws each of the page's plots for a paper.
        texts: By file name, any text that is saved beside the page.
        **context: The template's variables. All text is escaped.
    """

    def __init__(
        self,
        template: str,
        tables: Mapping[str, spreadsheet.Columns | Path],
        *,
        figures: Mapping[str, Callable[[], Figure]] | None = None,
        texts: Mapping[str, str] | None = None,
        **context: Any,
    ) -> None:
        self.tables, self._template, self._context = dict(tables), template, context
        self.texts, self._drawers = dict(texts or {}), dict(figures or {})

    @functools.cached_property
    def figures(self) -> dict[str, Figure]:
        """They are drawn when first asked for, and saved as they then are."""
        return {name: figure_files.literal(draw()) for name, draw in self._drawers.items()}

    def html(self, *, framed: bool = False) -> str:
        """Returns the page. One that is `framed` in a notebook has no files to link to."""
        template = _environment().get_template(self._template)
        html = template.render(
            files=[*self.tables, *self.texts],
            figures=list(self._drawers),
            framed=framed,
            **self._context,
        )
        # A badly encoded file name holds lone surrogates, which UTF-8 cannot.
        return html.encode(errors="replace").decode()

    def save(self, path: str | os.PathLike[str], texts: Mapping[str, str] | None = None) -> Path:
        """Writes report.html, the tables, the figures and any more `texts`; returns the first.

        Raises:
            InputError: If that would replace a file of the user's.
        """
        writers: dict[str, Callable[[Path], object]] = {}
        for name, text in {"report.html": self.html(), **self.texts, **(texts or {})}.items():
            writers[name] = functools.partial(Path.write_bytes, data=text.encode(errors="replace"))
        for name, table in self.tables.items():
            writers[name] = functools.partial(_write_table, table)
        for name, kind in itertools.product(self.figures, ("svg", "pdf")):
            write = functools.partial(figure_files.write, self.figures[name], kind)
            writers[f"{folder.FIGURES}/{name}.{kind}"] = write
        folder.write(atomic.location(path), writers)
        return atomic.location(path, "report.html")


def shorten(value: Any, length: int) -> str:
    """Returns a value as one line of at most `length` characters.

    >>> shorten("a  long   sentence", 9)
    'a long s…'
    """
    # A field can hold megabytes, so only its start is split.
    text = " ".join(str(value).lstrip()[: 20 * length].split())
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def amount(value: float) -> str:
    """A number with at least four digits, and no exponent unless it is extreme.

    >>> amount(1234567.8), amount(0.012345)
    ('1,234,568', '0.01235')
    """
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _write_table(table: spreadsheet.Columns | Path, path: Path) -> None:
    if isinstance(table, Path):
        shutil.copyfile(table, path)
    else:
        with spreadsheet.writing(path, path.suffix) as add:
            add(table)


def _number(value: float | None, spec: str = ",") -> str:
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    return amount(value) if spec == "amount" else format(value, spec)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rll_jax.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, amount=amount, shorten=shorten)
    environment.globals.update(zip=zip, colours=plots.COLOURS, dark_colours=plots.DARK_COLOURS)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment
