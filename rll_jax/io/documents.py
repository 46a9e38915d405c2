"""The text of PDF and Word files."""

import io
import logging
import re

from rll_jax.errors import needing

SUFFIXES = (".pdf", ".docx")

_BROKEN_WORD = re.compile(r"(?<=[a-zß-ÿ])[-\N{SOFT HYPHEN}‐]\n(?=[a-zß-ÿ])")


def read(data: bytes, suffix: str, name: object) -> str | None:
    """A document's text, which is blank for a scan, or None if it is damaged or locked.

    Raises:
        InputError: If the extra that reads it is not installed.
    """
    with needing("documents", f"Reading {name}"):
        import docx
        import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # It logs each flaw that it gets past.
    try:
        if suffix == ".pdf":
            pages = pypdf.PdfReader(io.BytesIO(data)).pages
            return _BROKEN_WORD.sub("", "\n".join(page.extract_text() for page in pages))
        body = docx.Document(io.BytesIO(data)).element.body  # With the paragraphs in tables.
        return "\n\n".join(paragraph.text for paragraph in body.xpath(".//w:p"))
    except Exception:  # On damaged content they raise any type of error.
        return None
