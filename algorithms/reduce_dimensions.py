"""landlearn:reducedimensions"""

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


class ReduceDimensions(Algorithm):
    """Condenses many bands into a few components, by PCA, kernel PCA or LDA.

    PCA and kernel PCA need no labels: they learn from a random draw of up to 50,000 and 2,000
    pixels. LDA finds the axes that best separate your classes. The bands are standardised first,
    and a pixel that lacks one of them gets no components.

    Use it to look at an image. To classify on components, set the reduction in 'Train classifier',
    which validates it and stores it in the model.
    """

    title = "Reduce dimensions"
    folder = Group.MAPS
    keywords = "pca, principal components, kernel pca, lda, discriminant, hyperspectral, transform"

    @override
    def declare(self) -> list[Any]:
        method = declare.choice(
            "METHOD",
            "Method",
            "Principal components (pca), their nonlinear form (kpca), or the axes that best "
            "separate the classes (lda), which alone needs labels.",
            options.PROJECTIONS,
        )
        count, gamma = shared.components()
        count.setHelp(
            "How many components to keep, or a share of the variance such as 0.95. By default: 99% "
            "of it for pca, the same but no more components than bands for kpca, and all for lda."
        )
        training = declare.features(
            "TRAINING", "Training features (for lda)", "Labelled points, lines or polygons."
        )
        labels = declare.raster(
            "LABEL_RASTER",
            "Label raster (for lda, instead of features)",
            "A raster of whole-number classes, with nodata where there is no label.",
        )
        figures = {
            "COMPONENT_COUNT": "Number of components",
            "EXPLAINED_VARIANCE": "Share of the variance that they keep",
            "RECONSTRUCTION_RMSE": "RMSE of the bands when rebuilt from principal components",
        }
        return [
            *shared.rasters(),
            *advanced(shared.categorical_bands()),
            method,
            count,
            gamma,
            *map(optional, (training, shared.class_field("TRAINING"), labels)),
            *advanced(shared.max_per_class(), shared.ignore_classes()),
            *shared.map_area(),
            *shared.seed_and_threads(),
            declare.raster_output(
                "OUTPUT",
                "Components",
                "A Float32 band a component, with the first three shown as red, green and blue.",
            ),
            shared.report(),
            *(QgsProcessingOutputNumber(*figure) for figure in figures.items()),
        ]

    @override
    def work(self, run: Run) -> Results:
        result = core.reduce_dimensions(
            run.stack(),
            run.path("OUTPUT"),
            training=run.table("TRAINING"),
            label_raster=run.raster("LABEL_RASTER"),
            **run.mask(),
            extent=run.extent("EXTENT"),
            job=run.job,
            **run.options("METHOD", "COMPONENTS", "KPCA_GAMMA", *steps.SAMPLING),
        )
        steps.report(run, result)
        return {
            "COMPONENT_COUNT": len(result.projection.names),
            "EXPLAINED_VARIANCE": result.explained_variance,
            "RECONSTRUCTION_RMSE": result.reconstruction_rmse,
            "UNMAPPED_SHARE": result.coverage.unmapped_share,
        }
