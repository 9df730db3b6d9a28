"""A report as data, and its rendering.

Every text is plain and is escaped here, so no report has to think about what users call things.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2


class Block(NamedTuple):
    """A part of a section: the name of a file in templates/, and the values that it shows."""

    template: str
    values: Mapping[str, Any]


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


class Page(NamedTuple):
    """The first section is the summary; links to the others follow it."""

    title: str
    subtitle: str
    sections: Sequence[Section]


def render(page: Page) -> str:
    """The whole HTML document."""
    return _environment().get_template("page.html").render(page=page, draw=_draw)


def _draw(block: Block) -> jinja2.environment.TemplateModule:
    return _environment().get_template(f"{block.template}.html").make_module(dict(block.values))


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
