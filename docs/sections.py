"""A page's tables stand between `<!-- name -->` and `<!-- end -->`, and only code writes there."""

import re
from pathlib import Path

DOCS = Path(__file__).parent


def _pattern(name):
    return re.compile(rf"(<!-- {name} -->\n)(.*?)(<!-- end -->)", re.S)


def line_of(cells):
    return "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"


def with_table(text, name, rows, caption=""):
    """The page with another table in this section. The first row is the header."""
    header, *body = rows
    lines = [*map(line_of, [header, ["---"] * len(header), *body]), *(["", caption] if caption else [])]
    text, count = _pattern(name).subn(lambda match: match[1] + "\n".join(lines) + "\n" + match[3], text)
    assert count == 1, f"there is no section {name}"
    return text


def page_of(name):
    (page,) = (
        page for page in [DOCS.with_name("README.md"), *DOCS.glob("*.md")] if _pattern(name).search(page.read_text())
    )
    return page


def rows_of(name):
    """The rows of a section's table, each by the titles of its columns."""
    lines = _pattern(name).search(page_of(name).read_text())[2].splitlines()
    header, _, *body = ([cell.strip() for cell in line[1:-1].split("|")] for line in lines if line.startswith("|"))
    return [dict(zip(header, cells, strict=True)) for cells in body]
