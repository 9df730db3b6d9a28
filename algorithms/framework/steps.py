"""Calls into the core that several algorithms make from the shared parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ... import core

if TYPE_CHECKING:
    from ...core.mapping.predict import Prediction
    from ...core.models.recipe import Method
    from ...core.models.results import Regression, Training
    from ...core.runtime.job import Job
    from ...core.samples.dataset import Samples
    from ...core.samples.table import Table
    from .run import Run
    from .styling import Styler

SAMPLING = "CLASS_FIELD", "GROUP_FIELD", "IGNORE_CLASSES", "MAX_PER_CLASS", "SEED"
SELECTION = "SIZES", "REPEATS", "TOLERANCE", "RERANK"
VALIDATION = "BLOCK_SIZE", "VALIDATION", "MISSING"


def needs_positions(run: Run) -> bool:
    """Whether folds can depend on where the samples lie. Geometries take time to read."""
    is_decided = run.get("GROUP_FIELD") or run.get("VALIDATION") == "random"
    return bool(run.get("BLOCK_SIZE")) or not is_decided


def samples(run: Run) -> Samples:
    """The prepared rows of SAMPLES."""
    prepared: Samples = core.prepare_samples(
        run.table("SAMPLES", with_geometry=needs_positions(run)),
        test_samples=run.table("TEST_SAMPLES", with_geometry=False),
        job=run.job,
        **run.options("CLASS_FIELD", "TARGET_FIELD", "IGNORE_CLASSES"),
        **run.options("FEATURES", "CATEGORICAL", "GROUP_FIELD", *VALIDATION),
    )
    return prepared


def method(run: Run, estimator: str | None = None, **settings: Any) -> Method:
    """CLASSIFIER with HYPERPARAMETERS, or else `estimator` with those `settings` that are set."""
    given = {name: value for name, value in settings.items() if value is not None}
    chosen: Method = core.Method(
        estimator or run["CLASSIFIER"],
        given or run.get("HYPERPARAMETERS"),
        **run.options("TUNE", "BALANCE", "REDUCTION", "COMPONENTS", "KPCA_GAMMA"),
    )
    return chosen


def train(run: Run, chosen: Method) -> dict[str, Any]:
    """Train on SAMPLES, save MODEL and REPORT, and give the accuracies."""
    options = run.options("FOLDS", "SEED")
    training = core.train(samples(run), chosen, job=run.job.part(0, 0.95), **options)
    return save_results(run, training)


def save_results(
    run: Run,
    training: Training | Regression,
    reported: object = None,
    prediction: Prediction | None = None,
) -> dict[str, Any]:
    """Save MODEL and REPORT if they were asked for, and give the accuracies."""
    if path := run.path("MODEL"):
        core.save_model(training.model, path, run.job)
    report(run, reported or training, prediction)
    figures = {name.upper(): value for name, value in training.figures.items()}
    return {name: value for name, value in figures.items() if run.has_result(name)}


def class_style(run: Run, table: Table) -> Styler | None:
    """The style of a sample table's classes, if it has any."""
    from ...core.samples.dataset import read_classes
    from .styling import by_class

    if "class" not in table.columns:
        return None
    classes, legend = read_classes(table, "class", None, run.job.quiet())
    return by_class("class", legend, all_labelled=bool((classes >= 0).all()))


def report(run: Run, result: object, prediction: Prediction | None = None) -> None:
    """Write REPORT if it was asked for. Do so after the steps whose warnings it should hold."""
    if path := run.path("REPORT"):
        job = run.job.without_progress()
        core.write_report(
            result, path, prediction=prediction, warnings=run.warnings, wording=run.worded, job=job
        )


def predict(run: Run, model: Any, stack: Any, job: Job, **options: Any) -> Prediction:
    """Write the maps that were asked for, and gather their overview if there is to be a REPORT."""
    prediction: Prediction = core.predict(
        model,
        stack,
        run.path("OUTPUT"),
        probability=run.path("PROBABILITY"),
        uncertainty=run.path("UNCERTAINTY"),
        probability_type=run["PROBABILITY_TYPE"],
        **run.mask(),
        extent=run.extent("EXTENT"),
        overview=bool(run.path("REPORT")),
        job=job,
        **run.options("SMOOTHING"),
        **options,
    )
    return prediction
