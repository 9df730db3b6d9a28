"""A report as data: pages, their blocks of text, and their rendering.

Every text is plain and is escaped here, so no report has to think about what users call things.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2


class Block(NamedTuple):
    """A part of a section: a macro of templates/blocks.html, and its arguments."""

    macro: str
    values: Mapping[str, Any]


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


class Page(NamedTuple):
    """The first section is the summary; links to the others follow it. Empty ones are left out."""

    title: str
    subtitle: str
    sections: Sequence[Section]


class Headline(NamedTuple):
    """A large figure, with what it is and a few words about it."""

    value: str
    label: str
    note: str = ""


def render(page: Page) -> str:
    """The whole HTML document. The ids in charts are numbered, to be unique and repeatable."""
    serial = itertools.count(1)

    def renumber(svg: re.Match[str]) -> str:
        text = svg[0]
        for old in re.findall(r'<path id="(\w+)"', text):
            text = text.replace(old, f"shape-{next(serial)}")
        return text

    page = page._replace(sections=[section for section in page.sections if section.blocks])
    html = _environment().get_template("page.html").render(page=page)
    return re.sub("<svg .*?</svg>", renumber, html, flags=re.DOTALL)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def paragraph(text: str, lead: str = "") -> Block:
    """Running text, perhaps after a few words in bold."""
    return Block("paragraph", {"text": text, "lead": lead, "kind": "text"})


def warning(text: str, lead: str = "") -> Block:
    """Something that the reader should act on."""
    return Block("paragraph", {"text": text, "lead": lead, "kind": "warning"})


def headlines(figures: Sequence[Headline]) -> Block:
    """A row of large figures, of which the first stands out."""
    return Block("headlines", {"figures": figures})


def facts(title: str, values: Mapping[str, str]) -> Block:
    """Labelled values."""
    return Block("facts", {"title": title, "values": values})


def names(title: str, items: Sequence[str]) -> Block:
    """Names that run on as tags, so that hundreds fit."""
    return Block("names", {"title": title, "items": items})
