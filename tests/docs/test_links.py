"""The manual's relative links lead to files and headings that exist."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.manual import PAGES, tokens_of


def anchors_of(page):
    """As GitHub derives them from headings."""
    tokens = tokens_of(page)
    titles = [tokens[at + 1].content for at, one in enumerate(tokens) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for part in (child for token in tokens_of(page) for child in token.children or ()):
        link = urlsplit(part.attrs.get("href") or part.attrs.get("src") or "")
        if link.scheme:
            continue
        target = (page.parent / unquote(link.path)).resolve() if link.path else page
        if not target.exists() or (link.fragment and link.fragment not in anchors_of(target)):
            yield link.geturl()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `why`, and how\n\n[a](#why-and-how) [b](page.md#no) [c](no.md) ![d](no.png)")
    assert list(broken_links(page)) == ["page.md#no", "no.md", "no.png"]
