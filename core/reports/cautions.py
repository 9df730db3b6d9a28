"""The warnings of a run, gathered at the start of its report with the most serious first."""

import re
from collections.abc import Callable, Iterable

from .page import Block, Page

# Warnings are plain text, so they are ranked by a phrase. Those with none of these come last.
_BY_SERIOUSNESS = (
    # The result as a whole is in doubt.
    r"No pixel of|own predictions|expect a poor map|no better than the mean|cannot be assessed",
    r"no such parameter|figure is too good|not the accuracy of the map",
    # A class is lost.
    r"is not trained|left without (samples|objects)|does not recognise|nowhere on the map",
    # Part of the area or of the evidence is lost.
    r"is left blank|Only the area that all|lie outside the strata|biases the estimates",
    r"not assessable|is a class of its own|classes that the map lacks",
    r"^Dropped ",
    r"left without complete samples|^Missing values|^Skipped |^Left out \d",
)


def with_cautions(page: Page, warnings: Iterable[str], wording: Callable[[str], str]) -> Page:
    """The page, with these warnings and those of its summary in one list that opens the summary.

    A warning under a heading of its own is a finding of the page, and stays where it is.
    """
    summary, *others = page.sections
    own = [block.values["text"] for block in summary.blocks if _is_caution(block)]
    texts = dict.fromkeys(map(wording, sorted([*warnings, *own], key=_rank)))
    opening = [Block("cautions", {"texts": [*texts]})] if texts else []
    rest = [block for block in summary.blocks if not _is_caution(block)]
    return page._replace(sections=[summary._replace(blocks=[*opening, *rest]), *others])


def _is_caution(block: Block) -> bool:
    values = block.values
    return block.macro == "paragraph" and values["kind"] == "warning" and not values["lead"]


def _rank(warning: str) -> int:
    found = (rank for rank, phrase in enumerate(_BY_SERIOUSNESS) if re.search(phrase, warning))
    return next(found, len(_BY_SERIOUSNESS))
