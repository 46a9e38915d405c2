"""A report with its scores, and the files that it leaves in a folder."""

import dataclasses
import html
import json
import os
import pathlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from rll_jax import notes
from rll_jax.reports.page import Page
from rll_jax.workflows import settings_file

FILES = ("report.html", "metrics.json", "settings.flags")


class Report:
    """A model's scores, page and tables. As the last line of a notebook's cell, it shows itself.

    Attributes:
        metrics: What metrics.json holds.
    """

    def __init__(self, page: Page, metrics: dict[str, Any], settings: Mapping[str, Any]) -> None:
        self.metrics, self._page, self._settings = metrics, page, settings

    @property
    def figures(self) -> dict[str, Figure]:
        """A topic report's plots by name. `save` writes each as SVG and PDF, with your changes."""
        return self._page.figures

    @property
    def methods(self) -> str:
        """A topic report's paragraph on its settings and methods, with references; else ""."""
        return self._page.texts.get("methods.txt", "")

    def save(self, folder: str | os.PathLike[str]) -> pathlib.Path:
        """Writes report.html, its CSV tables, any figures, metrics.json and settings.flags.

        Returns:
            The path of the page.

        Raises:
            InputError: If that would replace a file that no report wrote.
        """
        texts = {
            "settings.flags": settings_file.text(self._settings),
            "metrics.json": json.dumps(self.metrics, indent=2) + "\n",
        }
        return self._page.save(folder, texts)

    def __repr__(self) -> str:
        scores = (f"{k}={x:.4g}" for k, x in self.metrics.items() if isinstance(x, int | float))
        return f"Report({', '.join(scores)})"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe title="Report" sandbox="allow-scripts" style="width: 100%; height: 700px; '
            f'border: 0" srcdoc="{html.escape(self._page.html(framed=True))}"></iframe>'
        )


@dataclasses.dataclass(frozen=True)
class Context:
    """What a report says of its run beside the model.

    Attributes:
        name: What the data is called, if anything.
        notes: All the run's notes. The list may still grow while the report is made.
        test_source: A sentence on where the scored examples came from.
        settings: All that would repeat the run.
        unused: Those of them that had no effect, which the page leaves out.
        title: The user's own heading, if any.
    """

    name: str
    notes: Sequence[str]
    test_source: str
    settings: Mapping[str, Any]
    unused: Collection[str]
    title: str | None = None

    def about(self, title: str) -> dict[str, Any]:
        """Returns the fields of `page.About`."""
        shown = {k: x for k, x in self.settings.items() if x is not None and k not in self.unused}
        folders = _folders([self.name, *self.settings.values()])

        def private(text: str) -> str:
            for folder in folders:  # Only where a path starts.
                text = re.sub(rf"(?<![\w./:~-]){re.escape(folder)}", "", text)
            return text

        def spell(text: str) -> str:
            return private(notes.spelling.get()(text))

        usual = f"{title}: {pathlib.Path(self.name).name}" if self.name else title
        return {
            "title": str(self.title or usual),
            "doubts": [spell(note) for note in self.notes if isinstance(note, notes.Doubt)],
            "tips": [spell(note) for note in self.notes if isinstance(note, notes.Tip)],
            "notes": [spell(x) for x in self.notes if not isinstance(x, notes.Doubt | notes.Tip)],
            "test_source": spell(self.test_source),
            "settings": {k: private(str(x)) if _is_path(x) else x for k, x in shown.items()},
        }


def _is_path(value: Any) -> bool:
    if not isinstance(value, str | os.PathLike):
        return False
    return pathlib.PurePath(str(value).removeprefix("file:")).is_absolute()


def _folders(values: Iterable[Any]) -> list[str]:
    """The folders of the paths among some values, longest first. Pages leave them out."""
    fixed = (re.split(r"[*?\[]", str(x).rstrip(os.sep))[0] for x in values if _is_path(x))
    folders = {path[: path.rfind(os.sep) + 1] for path in fixed} - {os.sep, ""}
    return sorted(folders, key=len, reverse=True)
