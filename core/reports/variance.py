"""How much of the variance a projection keeps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..runtime.text import counted
from .blocks import table
from .confusion import share_bars
from .formats import percent
from .lines import Axis, Mark, line_figure
from .page import Block

if TYPE_CHECKING:
    from ..models.reduction import Projection

TITLES = {"pca": "PCA", "kpca": "Kernel PCA", "lda": "LDA"}
VARIANCES = {
    "pca": "variance",
    "kpca": "variance in the kernel’s space",
    "lda": "variance between classes",
}
_CAPTIONS = {
    "pca": "A component with little variance can still be the one that tells two classes apart.",
    "kpca": (
        "These shares depend on the kernel’s gamma, and cannot be compared with those of plain PCA."
    ),
    "lda": "LDA has at most one component fewer than there are classes.",
}
_LEAST_POINTS = 20


def kept_variance(projection: Projection, inputs: str) -> str:
    """A sentence on what became of the `inputs`, such as "6 bands"."""
    kept, shares = len(projection.names), projection.shares
    text = (
        f"From {inputs}, it keeps {counted(kept, 'component')} with "
        f"{percent(shares[:kept].sum())} of the {VARIANCES[projection.kind]}."
    )
    return text + (f" The first alone has {percent(shares[0])}." if kept > 1 else "")


def shown_axes(projection: Projection) -> int:
    """How many axes a curve needs to show what more components would bring."""
    return min(max(2 * len(projection.names), _LEAST_POINTS), len(projection.shares))


def variance_blocks(projection: Projection) -> Iterator[Block]:
    """The running total as a curve, and the share of each kept component."""
    kept, shown = len(projection.names), shown_axes(projection)
    title, totals = TITLES[projection.kind], projection.shares.cumsum().clip(0, 1)
    if shown > 2:
        yield line_figure(
            f"{title}: explained {VARIANCES[projection.kind]}",
            Axis("Number of components", np.arange(1, shown + 1)),
            Axis("Running total", totals[:shown], is_share=True),
            mark=Mark(kept - 1, f"kept: {kept:,}"),
        )
    columns = share_bars(projection.shares[:kept]), share_bars(totals[:kept])
    yield table(
        f"{title}: the kept components",
        ["Component", "Explained variance", "Running total"],
        zip(projection.names, *columns, strict=True),
        caption=_CAPTIONS[projection.kind],
        fold=True,
    )
