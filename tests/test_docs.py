"""The README and the docs: their Python blocks run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*).*?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r'\]\(([^)\s]+)[^)]*\)|(?:src|href)="([^"]+)"|^\[[^\]^]+\]: *(\S+)', re.MULTILINE)


def run_python(folder, *arguments):
    """What Python prints when run in `folder`, as a user with no shared data would. Warnings are errors."""
    env = {name: value for name, value in os.environ.items() if name != "MINIGRAD_SHARED"} | {"PYTHONUTF8": "1"}
    env["CI"] = "true"  # which makes Hypothesis draw the same examples every time
    command = [sys.executable, "-W", "error", *map(str, arguments)]
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8", timeout=600)
    assert result.returncode == 0, result.stderr
    return result.stdout


def script_of(text):
    """The Python blocks of a page, each on its own lines, so that a traceback gives the page's line numbers."""
    script = ""
    for block in FENCE.finditer(text):
        if block[1] == "python":
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + textwrap.dedent(block[2])
    return script


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def broken_links(page):
    for match in LINK.finditer(re.sub("`[^`\n]*`", "", prose_of(page))):
        url = urlsplit(link := match[match.lastindex])
        target = page.parent / unquote(url.path) if url.path else page
        if not url.scheme and not (target.exists() and has_anchor(target, unquote(url.fragment))):
            yield link


def has_anchor(target, anchor):
    if not anchor or target.suffix != ".md":
        return True
    headings = re.findall(r"^#+ +(.*)", prose_of(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


SCRIPTS = {page.name: script for page in PAGES if (script := script_of(page.read_text(encoding="utf-8")))}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_python_blocks_run(name, tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / f"{name}.py"
    script.write_text(SCRIPTS[name], encoding="utf-8")
    printed = run_python(tmp_path_factory.mktemp("empty"), script)
    if name == "compiler.md":  # it shows what each stage prints
        shown = [block[2] for block in FENCE.finditer((ROOT / "docs" / name).read_text("utf-8")) if block[1] == "text"]
        assert shown and [text for text in shown if text not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_the_architecture_page_tells_of_each_file_of_the_engine_and_of_no_other():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = re.findall(r"`(\w+\.py)`", page[page.index("## The real engine") : page.index("## Adding an op")])
    assert {*named, "__init__.py"} == {path.name for path in ROOT.glob("minigrad/engine/*.py")}


def test_these_checks_see_blocks_and_broken_links(tmp_path):
    text = "# A `b`, c\n```python\nx = f[0](y)\n```\n```sh\nls\n```\n- item\n  ```python\n  z = 1\n  ```\n"
    links = '[a](#a-b-c) [b](#d) [c](p.md) ![d](no.png) <img src="nor.png"> [e](https://example.org/x) `f[0](y)`'
    (page := tmp_path / "p.md").write_text(text + links, encoding="utf-8")
    assert script_of(text) == "\n\nx = f[0](y)\n" + "\n" * 6 + "z = 1\n"
    assert list(broken_links(page)) == ["#d", "no.png", "nor.png"]
