"""Choices and defaults that dialogs show. It loads with QGIS, so it imports nothing."""

BAND_MATCHINGS = ("name", "position")
CRITERIA = ("accuracy", "cos")
DEFAULT_CLASSIFIERS = ("random_forest", "svm", "cart", "knn")
DEFAULT_EXCLUDED = (
    "QA;QA_*;QA[0-9]*;*_QA;*_QA_*;SCL;*_SCL;*_SCL_*;Fmask;*[_.]Fmask;DOY;*_DOY;year;*_year"
)
KERNELS = ("rbf", "linear", "polynomial", "sigmoid")
MISSING = ("skip", "impute")
MODEL_EXTENSION = "landlearn"
PROBABILITY_TYPES = ("byte", "float32")
PROJECTIONS = ("pca", "kpca", "lda")
RASTER_EXTENSIONS = ("tif", "tiff")
REDUCTIONS = ("none", "pca", "kpca", "lda", "pca_lda", "kpca_lda")
SELECTORS = ("rfe", "mda", "cfs", "vsurf")
VALIDATIONS = ("groups", "random")
