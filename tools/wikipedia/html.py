"""Plain text from HTML and from Markdown, with a line for each block or table row."""

from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# What MediaWiki's pages hold besides their content.
_CLUTTER = (
    "script, style, .reference, .references, .mw-editsection, .toc, .navbox, .noprint, .metadata, "
    ".hatnote, .mw-empty-elt, [style*='display:none']"
)
_BLOCKS = ["p", "div", "li", "dd", "dt", "br", "tr", "caption", "h1", "h2", "h3", "h4", "h5", "h6"]


def inline_text(html: str) -> str:
    # Without a tag, BeautifulSoup warns about text that looks like an address.
    return " ".join(BeautifulSoup(f"<p>{html}</p>", "html.parser").get_text().split())


def html_text(html: str) -> str:
    soup = BeautifulSoup(f"<div>{html}</div>", "html.parser")
    for element in soup.select(_CLUTTER):
        element.extract()
    for element in soup.find_all(_BLOCKS):
        element.append("\n")
    for row in reversed(soup.find_all("tr")):  # inner tables first
        cells = (
            " ".join(cell.get_text().split())
            for cell in row.find_all(["th", "td"], recursive=False)
        )
        row.string = "; ".join(filter(None, cells)) + "\n"
    return soup.get_text()


def markdown_text(markdown: str) -> str:
    return html_text(_MARKDOWN.render(markdown))
