"""Writing the report of any result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import TYPE_CHECKING

from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.outputs import PathLike, writing
from .cautions import with_cautions
from .page import render

if TYPE_CHECKING:
    from ..mapping.predict import Prediction

# The module whose `page(result)` lays out each type. Naming both in text means that a report loads
# only what its own result needs: scikit-learn alone takes a second.
_REPORTS = {
    "Agreement": "agreement",
    "Assessment": "assessment",
    "ClassAreas": "areas",
    "Change": "change",
    "Clustering": "clustering",
    "Components": "components",
    "Composite": "composite",
    "Exploration": "exploration",
    "Prediction": "prediction",
    "Radiometry": "radiometry",
    "Regression": "regression",
    "Comparison": "comparison",
    "Explanation": "explanation",
    "Selection": "selection",
    "Training": "training",
}


def write_report(
    result: object,
    path: PathLike,
    *,
    prediction: Prediction | None = None,
    warnings: Iterable[str] = (),
    wording: Callable[[str], str] = str,
    job: Job | None = None,
) -> None:
    """Present a result, such as a `Training` or a `Selection`, in one offline HTML file.

    Its summary starts with the result's own warnings and with `warnings`, such as those that a job
    has collected: each once, the most serious first. `wording` may rephrase each of them.

    What `predict` returns with `overview=True` is a result too. Given as `prediction`, its map is
    shown in the report of the model that made it.

    >>> warnings = []
    >>> job = core.Job(warn=warnings.append)
    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", job=job)
    >>> training = core.train(table, "naive_bayes", job=job)
    >>> core.write_report(training, "report.html", warnings=warnings)
    >>> from pathlib import Path
    >>> "Confusion matrix" in Path("report.html").read_text(encoding="utf-8")
    True
    """
    job, kind = job or Job(), type(result).__name__
    if kind not in _REPORTS:
        raise LandlearnError(f"There is no report for a {kind}. Give one of: {listing(_REPORTS)}.")
    page = import_module(f".{_REPORTS[kind]}", __package__).page(result)
    if prediction is not None:
        from .prediction import with_map

        page = with_map(page, prediction)
    html = render(with_cautions(page, warnings, wording))
    job.check()
    with writing(path) as draft:
        # Names read in the wrong encoding can hold surrogates, which UTF-8 refuses.
        draft.write_text(html, encoding="utf-8", errors="replace")
    job.progress(1)
