"""Choices and defaults that dialogs show. It loads with QGIS, so it imports nothing."""

ALLOCATIONS = ("minimum", "proportional", "equal")
BAND_MATCHINGS = ("name", "position")
COMPOSITE_STATISTICS = (
    *("median", "p10", "p25", "p75", "p90", "min", "max", "mean", "stddev"),
    *("medoid", "best_pixel", "harmonic"),
)
CRITERIA = ("accuracy", "cos")
DEFAULT_CLASSIFIERS = ("random_forest", "svm", "cart", "knn")
DEFAULT_CLUSTERS = 10
DEFAULT_EXCLUDED = (
    "QA;QA_*;QA[0-9]*;*_QA;*_QA_*;SCL;*_SCL;*_SCL_*;Fmask;*[_.]Fmask;DOY;*_DOY;year;*_year;"
    "BQA;*_BQA;*_BQA_*;QC;QC_*;*_QC_*;MSK_*;cfmask*;*_cfmask*;*_sr_aerosol;SummaryQA;"
    "DetailedQA;*_QA60;state_1km;*pixel_reliability*;*VI_Quality*;quality_flag*;cloud_mask;*_udm"
)
DESIGNS = ("stratified", "simple_random", "none")
DRAWS = ("auto", "pixel", "area")
KERNELS = ("rbf", "linear", "polynomial", "sigmoid")
MAPPING_STATISTICS = ("p10", "p25", "median", "p75", "p90")
MIN_CORRELATION = 0.3
MISSING = ("skip", "impute")
MODEL_EXTENSION = "landlearn"
OBJECT_STATISTICS = (
    *("min", "max", "range", "mean", "stddev", "variance", "sum"),
    *("q1", "median", "q3", "cv"),
)
PERIODS = ("all", "quarter", "month")
PROBABILITY_TYPES = ("byte", "float32")
PROJECTIONS = ("pca", "kpca", "lda")
RASTER_EXTENSIONS = ("tif", "tiff")
REDUCTIONS = ("none", "pca", "kpca", "lda", "pca_lda", "kpca_lda")
SEGMENT_COMPACTNESS = 0.2
SEGMENT_SIZE = 100
SEGMENTERS = ("slic", "felzenszwalb")
REFERENCE_FIELD = "reference"
SELECTORS = ("rfe", "mda", "cfs", "vsurf")
SMOOTHINGS = ("edge_aware", "none")
VALIDATIONS = ("groups", "random")
WEIGHTINGS = ("importance", "equal")
