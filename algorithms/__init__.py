"""Toolbox entries: each declares its parameters, converts them and calls the core."""

from .classify_image import ClassifyImage
from .predict import Predict
from .sample_rasters import SampleRasters
from .select_features import SelectFeatures
from .train_random_forest import TrainRandomForest
from .train_svm import TrainSvm

ALGORITHMS = (
    ClassifyImage,
    SampleRasters,
    TrainRandomForest,
    TrainSvm,
    SelectFeatures,
    Predict,
)
