"""Landlearn's Python API, which needs GDAL but not QGIS.

Names are imported when first used, because scikit-learn alone takes a second to load and
prediction does not need it.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "errors": ("Cancelled", "LandlearnError"),
    "job": ("Job",),
    "rasters.source": ("Raster",),
    "rasters.stack": ("Stack",),
    "samples.table": ("Table",),
    "samples.reading": ("read_table",),
    "samples.legend": ("Legend",),
    "samples.extraction": ("sample_rasters",),
    "samples.dataset": ("Samples", "prepare_samples"),
    "samples.splitting": ("split_samples",),
    "exploration.explore": ("Exploration", "explore_samples"),
    "models.method": ("Method",),
    "models.model": ("Model",),
    "models.training": ("train",),
    "models.results": ("Regression", "Training"),
    "models.file": ("load_model", "save_model"),
    "selection.select": ("Selection", "SelectionSettings", "select_features"),
    "selection.explanation": ("Explanation", "explain_model"),
    "selection.compare": ("compare_classifiers",),
    "selection.comparison": ("Comparison",),
    "mapping.applicability": ("Applicability", "applicability"),
    "mapping.area": ("Extent",),
    "mapping.components": ("Components", "reduce_dimensions"),
    "mapping.predict": ("predict",),
    "mapping.painting": ("paint_predictions",),
    "mapping.smoothing": ("smooth_map",),
    "mapping.rows": ("predict_features",),
    "mapping.suggestions": ("Suggestions", "suggest_samples"),
    "objects.segmentation": ("Segments", "segment"),
    "objects.features": ("object_features",),
    "accuracy.design": ("SampleDesign", "design_sample"),
    "accuracy.assess": ("assess_accuracy",),
    "accuracy.assessment": ("Assessment",),
    "reports.write": ("write_report",),
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
