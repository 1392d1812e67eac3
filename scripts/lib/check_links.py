"""usage: check_links.py SITE_DIRECTORY

Fails if a link within the built site leads to no file, or to no anchor in its file.
"""

from __future__ import annotations

import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors: set[str | None] = set()
        self.links: set[str] = set()
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        self.anchors |= {values.get("id"), values.get("name")}
        self.links |= {link for key in ("href", "src") if (link := values.get(key))}


def main(site: Path) -> int:
    # The page for a missing address has absolute links, since it may be served at any depth.
    pages = {path: Page(path) for path in site.rglob("*.html") if path.name != "404.html"}
    broken = []
    for path, page in pages.items():
        for link in page.links:
            parts = urlsplit(link)
            target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
            anchor = unquote(parts.fragment)
            lacks_anchor = anchor and target in pages and anchor not in pages[target].anchors
            if not parts.scheme and (not target.exists() or lacks_anchor):
                broken.append(f"{path.relative_to(site)} links to {link}")
    print("\n".join(broken) or f"{len(pages)} pages have no broken link")
    return 1 if broken or not pages else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
