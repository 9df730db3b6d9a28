"""Landlearn's Python API, which needs GDAL but not QGIS.

Names are imported when first used, because scikit-learn alone takes a second to load and
prediction does not need it.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "runtime.errors": ("Cancelled", "LandlearnError"),
    "runtime.job": ("Job",),
    "rasters.source": ("Raster",),
    "features.stack": ("Stack",),
    "scenes.request": ("Scenes",),
    "samples.table": ("Table",),
    "samples.reading": ("read_table",),
    "rasters.legend": ("Legend",),
    "samples.sampling": ("sample_rasters",),
    "samples.dataset": ("Samples", "prepare_samples"),
    "samples.folds": ("split_samples",),
    "inspection.exploration": ("Exploration", "explore_samples"),
    "models.recipe": ("Method",),
    "models.estimators": ("Classifier", "Regressor"),
    "models.model": ("Model",),
    "models.training": ("train",),
    "models.results": ("Regression", "Training"),
    "models.file": ("load_model", "save_model"),
    "selection.select": ("Selection", "SelectionSettings", "select_features"),
    "inspection.explanation": ("Explanation", "explain_model"),
    "inspection.shap_values": ("ShapValues", "shap_values"),
    "selection.comparison": ("Comparison", "compare_classifiers"),
    "inspection.applicability": ("Applicability", "applicability"),
    "rasters.grid": ("Extent",),
    "mapping.components": ("Components", "reduce_dimensions"),
    "mapping.composite": ("Composite", "composite"),
    "mapping.derive": ("DerivedFeatures", "derive_features"),
    "mapping.overview": ("Overview",),
    "mapping.predict": ("Prediction", "predict", "with_smoothing"),
    "mapping.radiometry": ("Radiometry", "match_radiometry"),
    "mapping.tables": ("paint_predictions", "predict_features"),
    "mapping.unsupervised": ("Clustering", "cluster_image"),
    "maps.merging": ("merge_classes",),
    "maps.change": ("Change", "detect_change"),
    "maps.smoothing": ("smooth_map",),
    "maps.suggestions": ("Suggestions", "suggest_samples"),
    "maps.areas": ("ClassAreas", "class_areas"),
    "objects.segmentation": ("Segments", "segment"),
    "objects.features": ("object_features",),
    "assessment.design": ("SampleDesign", "design_sample"),
    "assessment.agreement": ("Agreement",),
    "assessment.assess": ("assess_accuracy",),
    "assessment.results": ("Assessment",),
    "reports.write": ("write_report",),
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}

__all__ = sorted(_MODULES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
