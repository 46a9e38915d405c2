"""Writes a report: one self-contained HTML page, and its tables beside it."""

import functools
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from rll_jax import atomic
from rll_jax.reports import plots, spreadsheet


def write(
    folder: str | os.PathLike[str],
    template: str,
    tables: Mapping[str, spreadsheet.Columns],
    **context: Any,
) -> Path:
    """Writes each table as CSV, then report.html, each atomically.

    Tables that only the folder's earlier report had are removed.

    Args:
        folder: Where to write; it is created if need be.
        template: The name of a file in `templates`.
        tables: Columns by file name. The page links to each.
        **context: The template's variables. All text is escaped.

    Returns:
        The path of the page.
    """
    html = _environment().get_template(template).render(files=list(tables), **context)
    path = Path(folder) / "report.html"
    for name, columns in tables.items():
        spreadsheet.write_csv(path.with_name(name), columns)
    earlier = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    for name in set(re.findall(r'<a href="(\w+\.csv)"', earlier)) - tables.keys():
        path.with_name(name).unlink(missing_ok=True)
    # A badly encoded file name holds lone surrogates, which UTF-8 cannot.
    atomic.write_text(path, html.encode(errors="replace").decode())
    return path


def shorten(value: Any, length: int) -> str:
    """Returns a value as one line of at most `length` characters.

    >>> shorten("a  long   sentence", 9)
    'a long s…'
    """
    # A field can hold megabytes, so only its start is split.
    text = " ".join(str(value).lstrip()[: 20 * length].split())
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def _number(value: float | None, spec: str = ",") -> str:
    return "\N{EN DASH}" if value is None or math.isnan(value) else format(value, spec)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rll_jax.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, shorten=shorten)
    environment.globals.update(zip=zip, colour=plots.colour, colours=plots.COLOURS)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment
