"""landlearn:clusterimage"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import QgsProcessingOutputNumber

from .. import core
from ..core.runtime import options
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class ClusterImage(Algorithm):
    """Groups similar pixels by k-means, for a first look before any labels exist.

    The features are standardised, and the centres are fitted to a random draw of up to 50,000
    pixels. Bands of codes are left out, and a pixel that lacks a band gets no cluster.

    Clusters are numbered from dark to bright. Where the bands are known, they are coloured as in a
    composite, with plants green and water dark. The report gives each one's share and signature.

    'Predict map' applies the model to other imagery, with the same numbers and colours.
    """

    title = "Cluster image"
    folder = Group.MAPS
    keywords = "unsupervised classification, k-means, kmeans, clustering, isodata, spectral classes"

    @override
    def declare(self) -> list[Any]:
        clusters = declare.integer(
            "CLUSTERS",
            "Number of clusters",
            "From 2 to 255. Two or three for each cover that you expect is usual.",
            options.DEFAULT_CLUSTERS,
        )
        model = shared.model_output()
        model.setHelp("The centres, with the features' names and the legend, for 'Predict map'.")
        return [
            *shared.rasters(beside_scenes=True),
            clusters,
            *shared.made_features(),
            *advanced(shared.categorical_bands()),
            *shared.map_area(),
            *shared.seed_and_threads(),
            declare.raster_output("OUTPUT", "Clusters", "The number of each pixel's cluster."),
            optional(model),
            shared.report(),
            QgsProcessingOutputNumber("CLUSTER_COUNT", "Number of clusters found"),
            QgsProcessingOutputNumber("EXPLAINED_VARIANCE", "Share of the variance explained"),
        ]

    @override
    def work(self, run: Run) -> Results:
        result = core.cluster_image(
            run.stack(derive=True),
            run.path("OUTPUT"),
            **run.mask(),
            extent=run.extent("EXTENT"),
            overview=bool(run.path("REPORT")),
            job=run.job,
            **run.options("CLUSTERS", "SEED"),
        )
        if path := run.path("MODEL"):
            core.save_model(result.model, path, run.job)
        steps.report(run, result)
        return {
            "CLUSTER_COUNT": len(result.pixels),
            "EXPLAINED_VARIANCE": result.explained_variance,
            "UNMAPPED_SHARE": result.coverage.unmapped_share,
        }
