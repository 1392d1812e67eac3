"""MkDocs' hooks for the manual's site.

The pages lie in several directories of the checkout, and link to source files. These hooks put
each page at the path that it has in the checkout, and add a page for each linked file or directory.
"""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

TOP = Path(__file__).resolve().parents[2]
COPIED = {".png", ".html", ".json"}
LINK = re.compile(r"\]\(([^():#\s]+)(#[^()\s]*)?\)")
PYTHON_API = """# Python API

This page is generated from the docstrings. [Python](python.md) is the guide.

::: gpuyard

::: gpuyard.clocks

::: gpuyard.transfer

::: gpuyard.petsc

::: gpuyard.firedrake

::: gpuyard.nixl
"""


def source_page(path: Path) -> str:
    """Returns Markdown that shows a file, or each file of a directory."""
    files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
    page = "---\nsearch: {exclude: true}\n---\n"
    for file in files:
        if "__pycache__" in file.parts:
            continue
        text = file.read_text(errors="replace")
        page += f"# `{file.relative_to(TOP)}`\n\n``````{file.suffix[1:]}\n{text}\n``````\n\n"
    return page


def cpp_reference() -> dict[str, bytes]:
    """Returns Doxygen's pages for the public headers, by their paths in the site."""
    with tempfile.TemporaryDirectory() as work:
        settings = (TOP / "scripts/lib/Doxyfile").read_text() + f"OUTPUT_DIRECTORY = {work}\n"
        subprocess.run(["doxygen", "-"], input=settings.encode(), cwd=TOP, check=True)
        files = (path for path in Path(work).rglob("*") if path.is_file())
        return {str(path.relative_to(work)): path.read_bytes() for path in files}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [*TOP.glob("*.md"), *TOP.glob("docs/**/*.md"), *TOP.glob("examples/**/*.md")]
    listed: dict[str, str] = {"docs/api-python.md": PYTHON_API}
    unlisted: dict[str, str | bytes] = dict(cpp_reference())
    unlisted["wide.css"] = ".md-grid { max-width: 80rem }"  # for the lines of real output

    def follow(page: Path, link: re.Match[str]) -> str:
        target = Path(os.path.normpath(page.parent / link[1]))
        if target in pages or not target.exists():
            return link[0]  # MkDocs reports a target that is missing
        name = str(target.relative_to(TOP))
        if target.suffix in COPIED:
            unlisted[name] = target.read_bytes()
            return link[0]
        unlisted[f"{name}.md"] = source_page(target)
        return f"]({link[1].rstrip('/')}.md)"

    for page in pages:
        listed[str(page.relative_to(TOP))] = LINK.sub(partial(follow, page), page.read_text())

    gathered = [file for file in files if file.src_dir != config.docs_dir]  # the theme's files
    gathered += [File.generated(config, name, content=text) for name, text in listed.items()]
    gathered += [
        File.generated(config, name, content=content, inclusion=InclusionLevel.NOT_IN_NAV)
        for name, content in unlisted.items()
    ]
    return Files(gathered)
