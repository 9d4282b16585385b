"""Prints a crate's public API, a fact a line, from its folder of rustdoc pages.

The pages are the only listing that a stable toolchain makes. They have what the source does not
spell out: re-exports, derived traits, and whether a type is Send and Sync.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PIECE = re.compile(
    r'<h2 id="(?P<section>[^"]*)"|<h(?P<level>[34]) class="code-header">(?P<code>.*?)</h[34]>',
    re.DOTALL,
)
# No stable program can name these.
UNSTABLE = re.compile(r"\b(Freeze|UnsafeUnpin|StructuralPartialEq) for ")


def text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>", "", markup)
    lines = re.sub(r"<div[^>]*>|</div>", "\n", markup)
    return html.unescape(re.sub(r"<[^>]*>", "", lines))


def one_line(code: str) -> str:
    return " ".join(code.split()).replace("( ", "(").replace(", )", ")").rstrip(",")


def facts(page: str) -> Iterator[str]:
    declaration = re.search(r'<pre class="rust item-decl">(.*?)</pre>', page, re.DOTALL)
    if declaration is None:
        sys.exit("rustdoc's pages have changed their form")
    head, *members = re.split(r"\n {4}(?=\w|#)", re.sub(r"\n *//.*", "", text(declaration[1])))
    yield one_line(head).removesuffix(" {")
    yield from (one_line(member.removesuffix("\n}")) for member in members)

    section = block = ""
    for piece in PIECE.finditer(page):
        if piece["section"]:
            section = piece["section"]
        elif section == "implementations" or section.endswith(("-implementations", "implementors")):
            code = one_line(text(piece["code"]))
            if section.startswith("blanket") or UNSTABLE.search(code):
                continue
            if piece["level"] == "3":
                block = code
                if section != "implementations":
                    yield code
            elif section == "implementations" or code.startswith("type "):
                yield f"{block}: {code}"


def main(folder: Path) -> None:
    index = (folder / "all.html").read_text()
    items = re.findall(r'<li><a href="([^"#]+\.html)">([^<]+)</a>', index)
    if not items:
        sys.exit("rustdoc's pages have changed their form")
    for page, name in sorted(items, key=lambda item: item[1]):
        head, *rest = facts((folder / page).read_text())
        for fact in [head, *sorted(set(rest))]:
            print(f"{name}\t{fact}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
