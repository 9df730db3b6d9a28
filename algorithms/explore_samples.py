"""landlearn:exploresamples"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from .. import core
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results

if TYPE_CHECKING:
    from .framework.run import Run


class ExploreSamples(Algorithm):
    """Shows how well the samples tell the classes apart, and which labels look wrong.

    The report counts the samples and polygons of each class, and draws spectral signatures, the
    correlation of the features, their relation to the class, the separability of each pair of
    classes, and PCA, LDA and t-SNE scatter plots.

    Each polygon is classified by a model that has not seen it, whatever the validation setting.
    Those that look like another class are listed with their locations. Test samples are only
    counted.
    """

    title = "Explore samples"
    folder = Group.SAMPLES
    keywords = (
        "spectral signatures, separability, jeffries-matusita, correlation, scatter plot, pca, "
        "lda, t-sne, mislabelled, outliers"
    )

    @override
    def declare(self) -> list[Any]:
        about = "A single page that opens offline, starting with findings and advice."
        return [
            *shared.sample_table(),
            *shared.seed_and_threads(),
            declare.file_output("REPORT", "Report", about, "HTML files (*.html *.htm)"),
        ]

    @override
    def work(self, run: Run) -> Results:
        exploration = core.explore_samples(
            run.required_table("SAMPLES"),
            test_samples=run.table("TEST_SAMPLES", with_geometry=False),
            job=run.job.part(0, 0.95),
            **run.options(
                "CLASS_FIELD", "IGNORE_CLASSES", "FEATURES", "CATEGORICAL", "GROUP_FIELD"
            ),
            **run.options(*steps.VALIDATION, "FOLDS", "SEED"),
        )
        steps.report(run, exploration)
        return {}
