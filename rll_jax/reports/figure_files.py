"""Writes Matplotlib figures that hold users' text."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

# Text can still be edited, in fonts that journals accept, and a rerun gives the same file.
_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "rll_jax", "pdf.fonttype": 42}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def literal(figure: Figure) -> Figure:
    """Makes a figure's text literal, and gives it fonts that have its letters."""
    texts = figure.findobj(Text)
    families = _families_for("".join(text.get_text() for text in texts))
    for text in texts:
        text.set_parse_math(False)
        text.set_usetex(False)
        text.set_fontfamily(families or ["DejaVu Sans"])
    return figure


def write(figure: Figure, kind: str, path: Path) -> None:
    """Writes a file of a kind such as "svg". A letter that no font here has shows as a box."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(path, format=kind, dpi=150, metadata=_UNDATED.get(kind))


def _families_for(text: str) -> list[str]:
    """Returns matplotlib's own font, then installed ones for the characters that it lacks."""
    families = []
    missing = {ord(character) for character in text if character.isprintable()}
    fonts = font_manager.fontManager.ttflist
    for font in sorted(fonts, key=lambda font: (font.name != "DejaVu Sans", font.name)):
        if not missing:
            break
        if font.name in families or "Last Resort" in font.name or not Path(font.fname).exists():
            continue
        if covered := missing & font_manager.get_font(font.fname).get_charmap().keys():
            families.append(font.name)
            missing -= covered
    return families
