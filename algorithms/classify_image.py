"""landlearn:classifyimage"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, override

from .. import core
from ..core.runtime import options
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class ClassifyImage(Algorithm):
    """Makes a land-cover map from rasters or scenes and labelled features, in one step.

    Scenes, such as a folder of Sentinel-2 or Landsat downloads, are masked for clouds and
    summed up over time. Rasters beside them, such as heights, add features.

    It samples the rasters under the features, trains a classifier, measures it by cross-validation
    with whole features held out, and predicts every pixel. Neighbours that look alike then share
    their probabilities, which removes speckle and keeps clear edges.

    Draw several separate polygons or points for each class. The other algorithms do the same work
    a step at a time, with more options.
    """

    title = "Classify image"
    folder = Group.NONE
    keywords = "supervised classification, land cover, random forest, svm, machine learning"

    @override
    def declare(self) -> list[Any]:
        select = declare.choice(
            "SELECTION",
            "Feature selection",
            "Train on only the bands that this method keeps; see 'Select features'.",
            ("none", *options.SELECTORS),
        )
        smoothing = declare.choice(
            "SMOOTHING",
            "Smoothing",
            "'edge_aware' evens out the probabilities of neighbours that look alike, as far as the "
            "image shows classes to come in patches. The model keeps it. 'none' decides each pixel "
            "alone.",
            options.SMOOTHINGS,
        )
        return [
            *shared.rasters(beside_scenes=True),
            shared.training(),
            shared.class_field("TRAINING"),
            shared.classifier(),
            smoothing,
            *shared.made_features(),
            *advanced(
                shared.categorical_bands(),
                select,
                shared.hyperparameters(),
                shared.tune(),
                shared.balance(),
                *shared.reduction(),
                shared.max_per_class(),
                shared.ignore_classes(),
                shared.group_field("TRAINING"),
                *shared.validation(),
            ),
            *shared.map_area(),
            *shared.seed_and_threads(),
            shared.class_map(),
            *shared.probability_maps(),
            optional(shared.model_output()),
            shared.report(),
            shared.accuracies()[0],
        ]

    @override
    def work(self, run: Run) -> Results:
        stack, job, method = run.stack(derive=True), run.job, steps.method(run)
        table = core.sample_rasters(
            stack, run.table("TRAINING"), job=job.part(0, 0.1), **run.options(*steps.SAMPLING)
        )
        samples = core.prepare_samples(
            table, features=stack.names, job=job, **run.options(*steps.VALIDATION)
        )
        fitting = {"job": job.part(0.1, 0.6), **run.options("FOLDS", "SEED")}
        selection = None
        if run["SELECTION"] == "none":
            training = core.train(samples, method, **fitting)
        else:
            selection = core.select_features(samples, run["SELECTION"], method, **fitting)
            training = selection.training
        if run["SMOOTHING"] != "none":
            measuring = {"band_matching": "position", "job": job.part(0.6, 0.62)}
            model = core.with_smoothing(training.model, stack, **measuring)
            training = replace(training, model=model)
        own_bands = {"band_matching": "position", "check_ranges": False}
        mapped = steps.predict(run, training.model, stack, job.part(0.62, 0.99), **own_bands)
        # The model keeps the field of the sample table, which the user of this report never sees.
        training = replace(training, samples=replace(training.samples, target=run["CLASS_FIELD"]))
        reported = replace(selection, training=training) if selection else training
        figures = steps.save_results(run, training, reported, mapped)
        return {**figures, "UNMAPPED_SHARE": mapped.unmapped_share}
