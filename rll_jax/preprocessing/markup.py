"""Takes the prose out of text that holds HTML."""

import html
import re
import warnings

import bs4

# Angle brackets alone are no sign: mail has <addresses>, and mathematics has a<b and c>d.
_TAG = re.compile(
    r"</[a-z][\w:-]*>|<[a-z][\w:-]*(?:\s+[\w:-]+\s*=[^<>]*|\s*/)>|<(?:br|hr|p|li|h[1-6])>|<!--",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&#?\w{1,32};")
_WITHIN_WORDS = ("b", "em", "i", "mark", "strong", "sub", "sup", "u", "wbr")
_PARAGRAPHS = ("blockquote", "div", "h1", "h2", "h3", "h4", "h5", "h6", "li", "p", "tr")


def remove(text: str) -> str:
    """Drops tags, scripts and styles, and spells out entities. Other text is left as it is.

    >>> remove('<a href="x">Caf&eacute;</a><br/><b>W</b>ar').split()
    ['Café', 'War']
    """
    if "&" in text and not _has_tags(text):  # Feeds escape their tags too.
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not _has_tags(text):
        return text
    with warnings.catch_warnings(action="ignore"):  # That the text looks like XML.
        page = bs4.BeautifulSoup(text, "html.parser")
    for tag in page.find_all(True):
        if tag.name not in _WITHIN_WORDS:
            gap = "\n\n" if tag.name in _PARAGRAPHS else " "
            tag.insert(0, gap)
            tag.append(gap)
    return page.get_text()


def _has_tags(text: str) -> bool:
    return "<" in text and _TAG.search(text) is not None
