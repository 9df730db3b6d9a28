"""Parameters that several algorithms have, each declared once."""

from collections.abc import Iterable
from os.path import isfile
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFile,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
)

from ...core.models.learners import CLASSIFIERS
from ...core.runtime import options
from . import declare, derived, scenes
from .declare import Parameter, advanced, optional

_MODEL_FILES = f"Landlearn models (*.{options.MODEL_EXTENSION})"
_latest_model = ""


def rasters(*, for_learning: bool = True, beside_scenes: bool = False) -> list[Parameter]:
    """RASTERS, with the options for reading them. A model knows some of those itself."""
    layers = QgsProcessingParameterMultipleLayers(
        "RASTERS", "Rasters", Qgis.ProcessingSourceType.Raster
    )
    grid = declare.raster(
        "GRID",
        "Align to the pixels of",
        "A raster whose CRS and pixels to use. By default they are those of the finest pixel size "
        "that at least a quarter of the bands have.",
    )
    exclude = declare.text(
        "EXCLUDE_BANDS",
        "Bands to leave out",
        "Names or patterns, with semicolons between them, of bands that are not features. The "
        "default covers quality and date flags.",
        options.DEFAULT_EXCLUDED,
    )
    fill = declare.boolean(
        "DETECT_FILL",
        "Take untagged fill as missing",
        "Fill is values such as -9999, a black or white margin, and a label raster's background. "
        "Switch this off if they are data.",
        True,
    )
    allow = declare.boolean(
        "ALLOW_PREDICTIONS",
        "Allow earlier predictions as features",
        "Landlearn's own maps, probabilities and uncertainty are refused among the rasters, as "
        "they give a model its answers. Switch this on if they were made from other labels.",
    )
    products = declare.boolean(
        "READ_PRODUCTS",
        "Scale and mask satellite products",
        "A Sentinel-2, Landsat or HLS product, or band files beside their quality band, give named "
        "reflectances with clouds masked. Switch this off to read such files as they are stored.",
        True,
    )
    about = (
        "One or more rasters, whose bands are the features; a folder or a pattern will do. They "
        "may differ in pixel size and CRS: they are aligned on the fly, over the area that all of "
        "them cover. Tiles with the same bands are merged."
    )
    rare = [optional(grid), exclude, fill, *([products, allow] if for_learning else [])]
    declare.with_help(layers, about)
    if beside_scenes:
        return [optional(layers), optional(scenes.scenes()), *scenes.selection(), *advanced(*rare)]
    return [layers, *advanced(*rare)]


def made_features() -> list[Parameter]:
    """What to make of SCENES, and what to derive."""
    return [derived.derive(), *advanced(derived.band_roles(), *scenes.compositing())]


def categorical_bands() -> Parameter:
    about = (
        "Names or patterns, with semicolons between them, of bands that hold codes, such as soil "
        "types. They are resampled by majority and never taken for measurements. A band with a "
        "palette, categories or an attribute table need not be named."
    )
    return declare.text("CATEGORICAL", "Bands of codes", about)


def training() -> Parameter:
    return declare.table(
        "TRAINING",
        "Training features",
        "Labelled points, lines or polygons, in any CRS. A categorised style gives the map its "
        "colours. Several separate features a class are needed to measure accuracy.",
    )


def class_field(of: str, default: str | None = None) -> Parameter:
    about = (
        "The field that holds each feature's class. Whole numbers become the map's codes; names "
        "are numbered from 1 in sorted order."
    )
    field = declare.field("CLASS_FIELD", "Class field", about, of, default)
    return declare.prefilled(field, "class")


def group_field(of: str) -> Parameter:
    usual = "group_id, if there is one"
    if of == "TRAINING":
        usual = "each feature is a group, or each square tile where polygons cover an area"
    about = (
        "Samples with the same value, such as those of one stand, are never split between "
        f"training and testing. By default: {usual}; and samples that lie in clumps are held out "
        "in clusters."
    )
    return optional(declare.field("GROUP_FIELD", "Group field", about, of))


def ignore_classes() -> Parameter:
    about = "Classes to leave out, by code or name, with semicolons or commas between them."
    return declare.text("IGNORE_CLASSES", "Classes to ignore", about)


def max_per_class() -> Parameter:
    about = (
        "A class with more labelled pixels gives a random draw of this many, spread over its "
        "features. This saves time and leaves the class shares alone, through weights. 0 takes "
        "every pixel."
    )
    return declare.integer("MAX_PER_CLASS", "Maximum samples per class", about, 5000)


def samples() -> Parameter:
    about = "A table or layer with a row a sample, such as the output of 'Sample rasters'."
    return declare.table("SAMPLES", "Samples", about)


def sample_table(label: Parameter | None = None) -> list[Parameter]:
    """The table to learn from, labelled by CLASS_FIELD unless another parameter is given."""
    features = declare.field(
        "FEATURES",
        "Fields to learn from (by default, every feature)",
        "The fields to learn from, or patterns such as NDVI_*. By default: every numeric field "
        "but the class, the group, ids, coordinates, src_* and any field that merely recodes the "
        "class.",
        "SAMPLES",
        several=True,
    )
    categorical = declare.field(
        "CATEGORICAL",
        "Fields of codes or names",
        "Fields to learn from as categories, not as measurements. They may hold text. Those that "
        "'Sample rasters' found to be codes need not be named.",
        "SAMPLES",
        several=True,
    )
    test = declare.table(
        "TEST_SAMPLES",
        "Test samples",
        "A second table with the same fields. It is scored once, and never chooses anything.",
    )
    return [
        samples(),
        label or class_field("SAMPLES", "class"),
        optional(features),
        *advanced(optional(categorical), group_field("SAMPLES"), optional(test), *validation()),
        *advanced(*([] if label else [ignore_classes()])),
    ]


def folds() -> Parameter:
    return declare.integer("FOLDS", "Folds", "The number of cross-validation folds.", 5, 2, 100)


def fold_grouping() -> list[Parameter]:
    """BLOCK_SIZE and VALIDATION."""
    return [
        declare.number(
            "BLOCK_SIZE",
            "Spatial block size (metres)",
            "Hold out squares of this size instead of single groups, to see how well the model "
            "carries over to other places.",
            None,
        ),
        declare.choice(
            "VALIDATION",
            "Validation",
            "'groups' keeps each group, and each cluster of clumped samples, in one fold. 'random' "
            "splits rows at random, which overstates accuracy where neighbouring pixels are alike.",
            options.VALIDATIONS,
        ),
    ]


def validation() -> list[Parameter]:
    """FOLDS, BLOCK_SIZE, VALIDATION and MISSING."""
    return [
        folds(),
        *fold_grouping(),
        declare.choice(
            "MISSING",
            "Missing values",
            "'skip' drops incomplete samples and leaves such pixels unmapped. 'impute', for "
            "cloudy series, fills gaps with training medians wherever half the bands are present.",
            options.MISSING,
        ),
    ]


def classifier() -> Parameter:
    about = "The kind of model. A random forest is accurate without any tuning."
    return declare.choice("CLASSIFIER", "Classifier", about, CLASSIFIERS)


def hyperparameters() -> Parameter:
    about = (
        "The estimator's settings, such as trees=200; min_leaf=3 or C=1,10,100; gamma=0.01. A "
        "list of values is searched by cross-validation. Decimals take a point, as in 2.5."
    )
    return declare.text("HYPERPARAMETERS", "Hyperparameters", about)


def tune(what: str = "the estimator's main settings") -> Parameter:
    return declare.boolean("TUNE", "Tune by cross-validation", f"Search {what} for the best score.")


def balance() -> Parameter:
    about = (
        "Weight the samples so that every class counts the same. Rare classes are then found more "
        "often, and their area is overstated."
    )
    return declare.boolean("BALANCE", "Balance the classes", about)


def reduction(kinds: Iterable[str] = options.REDUCTIONS) -> list[Parameter]:
    """REDUCTION, with COMPONENTS and KPCA_GAMMA."""
    about = (
        "Replace the standardised features by a few components: principal components (pca), their "
        "nonlinear form (kpca), or the axes that best separate the classes (lda)."
    )
    return [declare.choice("REDUCTION", "Reduction", about, kinds), *components()]


def components() -> list[Parameter]:
    """COMPONENTS and KPCA_GAMMA."""
    count = declare.number(
        "COMPONENTS",
        "Components",
        "How many components the first step keeps, or a share of the variance such as 0.95. By "
        "default: 99% of it for pca, the same but at most 200 for kpca, and all for lda.",
        None,
    )
    gamma = declare.number(
        "KPCA_GAMMA",
        "Gamma of kernel PCA",
        "How local its RBF kernel is. By default: 1 over the number of features.",
        None,
    )
    return [count, *advanced(declare.precise(gamma))]


def sizes() -> Parameter:
    return declare.text(
        "SIZES",
        "Subset sizes",
        "The numbers of features that rfe and mda try, such as 1-10, 15, 20. By default: 1 to "
        "10, 15, 20, 25, 30, 40, 50 and so on. "
        "All the features are always tried too.",
    )


def selection_settings() -> list[Parameter]:
    """REPEATS, TOLERANCE and RERANK."""
    return [
        declare.integer(
            "REPEATS",
            "Repeats",
            "How often to repeat the cross-validation; 0 for 5 on small tables and fewer "
            "on large ones. For vsurf it sets the number of forests.",
            0,
            0,
            100,
        ),
        declare.number(
            "TOLERANCE",
            "Tolerance",
            "Take the smallest size whose score is within this fraction of the best, such "
            "as 0.015 for 1.5%.",
            0,
            0,
            0.5,
        ),
        declare.boolean(
            "RERANK",
            "Rank again after each cut",
            "Slower, and sometimes better where features are strongly correlated.",
        ),
    ]


def selected() -> Any:
    return QgsProcessingOutputString("SELECTED", "Selected features")


def seed() -> Parameter:
    about = "The same inputs and seed give the same result, on any number of threads."
    return declare.integer("SEED", "Random seed", about, 0)


def threads() -> Parameter:
    return declare.integer("THREADS", "Threads", "How many threads to use; 0 for all.", 0, 0, 1024)


def seed_and_threads() -> list[Parameter]:
    return advanced(seed(), threads())


def remember_model(path: str) -> None:
    """Have dialogs start with this model. A temporary one is hard to find, not being a layer."""
    global _latest_model
    _latest_model = path


def model() -> Parameter:
    about = "A model file written by Landlearn. The dialog starts with the one trained last."
    parameter = QgsProcessingParameterFile("MODEL", "Model", fileFilter=_MODEL_FILES)
    if isfile(_latest_model):
        declare.prefilled(parameter, _latest_model)
    return declare.with_help(parameter, about)


def band_matching() -> list[Parameter]:
    """BAND_MATCHING and RENAME."""
    return [
        declare.choice(
            "BAND_MATCHING",
            "Match bands by",
            "'name' finds each feature's band by its name. 'position' takes the bands in "
            "the order in which they were sampled, before any selection.",
            options.BAND_MATCHINGS,
        ),
        declare.text(
            "RENAME",
            "Rename features",
            "Text to replace in the model's feature names before matching, such as "
            "2023=2024, with semicolons between replacements.",
        ),
    ]


def check_ranges() -> Parameter:
    about = (
        "Stop if the values are on another scale than the training samples, such as 0 to 1 for "
        "0 to 10,000, or clearly shifted from them, as in another season."
    )
    return declare.boolean("CHECK_RANGES", "Refuse other units or shifted imagery", about, True)


def model_output() -> Parameter:
    about = (
        "The trained model, with its feature names, legend and validation results. A temporary "
        "one lasts until QGIS closes."
    )
    return declare.file_output("MODEL", "Model", about, _MODEL_FILES)


def report() -> Parameter:
    about = "A single page that opens offline, starting with a summary in plain words."
    return optional(declare.file_output("REPORT", "Report", about, "HTML files (*.html *.htm)"))


def accuracies() -> list[Any]:
    return [
        QgsProcessingOutputNumber("CV_ACCURACY", "Cross-validated accuracy"),
        QgsProcessingOutputNumber("TEST_ACCURACY", "Accuracy on the test samples"),
    ]


def class_map() -> Parameter:
    about = (
        "The most probable class of each pixel, styled with the classes' names and colours. A "
        "regression model gives Float32 values."
    )
    return declare.raster_output("OUTPUT", "Class map", about)


def probability_maps() -> list[Parameter]:
    """PROBABILITY, with its type, and UNCERTAINTY."""
    kind = declare.choice(
        "PROBABILITY_TYPE",
        "Probability type",
        "'byte' stores whole percent, with 255 as nodata. 'float32' stores fractions.",
        options.PROBABILITY_TYPES,
    )
    probability = declare.raster_output(
        "PROBABILITY", "Class probabilities", "One band a class, in the order of their codes."
    )
    uncertainty = declare.raster_output(
        "UNCERTAINTY",
        "Uncertainty",
        "Band 1 is the margin of the best class over the second, and band 2 the entropy, both "
        "from 0 to 1. A low margin or a high entropy marks a doubtful pixel. A regression forest "
        "gives the standard deviation over its trees.",
    )
    return [*advanced(kind), optional(probability), declare.on_request(uncertainty)]


def map_area() -> list[Any]:
    """MASK, INVERT_MASK and EXTENT, and the share of that area that stays unmapped."""
    kinds = [Qgis.ProcessingSourceType.VectorPolygon, Qgis.ProcessingSourceType.Raster]
    mask = QgsProcessingParameterMapLayer("MASK", "Mask", optional=True, types=kinds)
    extent = QgsProcessingParameterExtent("EXTENT", "Extent", optional=True)
    mask.setHelp("Map only inside these polygons, or where this raster is neither 0 nor nodata.")
    extent.setHelp("Cut the outputs to this rectangle, on the same pixels.")
    invert = declare.boolean(
        "INVERT_MASK",
        "Invert the mask",
        "Use just what the mask would leave out: the ground outside its polygons, or where its "
        "raster is 0, is nodata or does not reach.",
    )
    unmapped = QgsProcessingOutputNumber("UNMAPPED_SHARE", "Share unmapped for missing values")
    return [*advanced(mask, invert, extent), unmapped]
