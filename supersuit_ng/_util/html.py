"""The pieces of our notebook views. All text that comes in is escaped."""

from collections.abc import Iterable
from html import escape

_CELL = "padding:2px 10px;vertical-align:top;border-bottom:1px solid #8884"


class Markup(str):
    """HTML that we have built, and that is not escaped again."""


def as_html(content: object) -> Markup:
    """Anything else than `Markup` becomes text."""
    return content if isinstance(content, Markup) else Markup(escape(str(content)))


def element(tag: str, *contents: object, style: str = "") -> Markup:
    """One element round some text and markup."""
    attribute = f' style="{escape(style)}"' if style else ""
    return Markup(f"<{tag}{attribute}>{''.join(map(as_html, contents))}</{tag}>")


def table(header: Iterable[object], rows: Iterable[Iterable[object]], align: str) -> Markup:
    """`align` has an "l" or an "r" for each column."""
    styles = [f"{_CELL};text-align:{'left' if side == 'l' else 'right'}" for side in align]

    def row(tag: str, cells: Iterable[object]) -> Markup:
        pairs = zip(cells, styles, strict=True)
        return element("tr", *(element(tag, cell, style=style) for cell, style in pairs))

    body = [row("td", cells) for cells in rows]
    return element("table", row("th", header), *body, style="border-collapse:collapse")
