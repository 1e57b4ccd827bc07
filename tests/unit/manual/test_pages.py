"""The links, files and names in the pages exist."""

import re
from itertools import pairwise
from urllib.parse import urlsplit

import pytest
from lab import ROOT, interface, manual

PAGES = [page for page in manual.PAGES if page != "CHANGELOG.md"]  # which may name removed features


def list_anchors(page):
    titles = (title.content for token, title in pairwise(manual.parse_page(page)) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def list_links(page):
    urls = (
        urlsplit(token.attrs.get("href") or token.attrs.get("src") or "") for token in manual.list_inline_tokens(page)
    )
    return [url for url in urls if not url.scheme and (url.path or url.fragment)]


def test_every_block_is_tested():
    """A new kind of block needs a line in `manual.KINDS`, and a test of `manual.list_blocks(kind)`."""
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    tested = re.findall(r'"([^"]+)"', "".join(re.findall(r"manual\.list_blocks\((.*?)\)", tests)))
    assert [str(block) for block in manual.BLOCKS if block.kind not in tested] == []


def test_links_resolve():
    for page in manual.PAGES:
        for link in list_links(page):
            target = (ROOT / page).parent / link.path if link.path else ROOT / page
            assert target.exists(), f"{page}: {link.geturl()}"
            assert not link.fragment or link.fragment in list_anchors(target), f"{page}: {link.geturl()}"


def test_index_lists_every_page():
    docs = ROOT / "docs"
    pages = {str(path.relative_to(docs)) for path in [*docs.glob("*.md"), *docs.glob("*/*.md")]}
    pages.discard("README.md")
    assert pages - {link.path for link in list_links("docs/README.md")} == set()


@pytest.mark.parametrize("page", PAGES)
def test_documented_names_exist(page):
    text = " ".join(manual.list_code_spans(page))
    names = {*interface.PLAYBOOKS, *interface.PLUGINS, *interface.ROLES}
    assert set(re.findall(r"\bgpufleet\.stack\.(\w+)", text)) <= names

    variable_pattern = r"(?<![\w.])(?:stack|image|clone|bundle|h2o_service|nvidia_driver|cuda_toolkit)_[a-z]\w+"
    assert set(re.findall(variable_pattern, text)) - interface.list_variables() - names == set()

    files = re.findall(r"(?<!\S)(?:plugins|roles|playbooks|tests|extensions|benchmarks|docs)/[a-z0-9_./-]*(?!\S)", text)
    assert [name for name in files if not (ROOT / name).exists()] == []
