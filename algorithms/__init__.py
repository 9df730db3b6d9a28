"""Toolbox entries: each declares its parameters, converts them and calls the core."""

from .applicability import Applicability
from .assess_accuracy import AssessAccuracy
from .class_areas import ClassAreas
from .classify_image import ClassifyImage
from .cluster_image import ClusterImage
from .compare_classifiers import CompareClassifiers
from .composite import Composite
from .derive_features import DeriveFeatures
from .design_sample import DesignSample
from .detect_change import DetectChange
from .explain_model import ExplainModel
from .explore_samples import ExploreSamples
from .match_radiometry import MatchRadiometry
from .merge_classes import MergeClasses
from .object_features import ObjectFeatures
from .predict import Predict
from .predict_features import PredictFeatures
from .reduce_dimensions import ReduceDimensions
from .sample_rasters import SampleRasters
from .segment import Segment
from .select_features import SelectFeatures
from .smooth_map import SmoothMap
from .split_samples import SplitSamples
from .suggest_samples import SuggestSamples
from .train_classifier import TrainClassifier
from .train_random_forest import TrainRandomForest
from .train_regressor import TrainRegressor
from .train_svm import TrainSvm

ALGORITHMS = (
    ClassifyImage,
    Composite,
    MatchRadiometry,
    DeriveFeatures,
    SampleRasters,
    SplitSamples,
    ExploreSamples,
    SuggestSamples,
    TrainRandomForest,
    TrainSvm,
    TrainClassifier,
    TrainRegressor,
    SelectFeatures,
    CompareClassifiers,
    ExplainModel,
    Predict,
    PredictFeatures,
    MergeClasses,
    SmoothMap,
    DetectChange,
    Applicability,
    ClusterImage,
    ReduceDimensions,
    Segment,
    ObjectFeatures,
    ClassAreas,
    DesignSample,
    AssessAccuracy,
)
