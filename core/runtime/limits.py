"""Sizes past which input is refused. Each lies well above real use; docs/limits.md lists them."""

MAX_CLASSES = 255
MAX_CATEGORIES = 256
MAX_FROM_TO_CLASSES = 250
MAX_FEATURES = 10_000
MAX_SAMPLES = 5_000_000
MAX_SAMPLE_VALUES = 100_000_000
MAX_RADIUS = 50
MAX_DERIVED = 2_000
MAX_DERIVED_STEPS = 4
MAX_WINDOW = 101
MAX_TEXTURE_WINDOW = 31
MAX_CLOUD_BUFFER_PIXELS = 500
MAX_SUGGESTIONS = 10_000
MAX_TREES = 10_000
MAX_CANDIDATES = 1_000
MAX_SHAP_BACKGROUND = 1_000
MAX_SEGMENT_SIZE = 10_000
MAX_MODEL_BYTES = 4 << 30
MAX_MODEL_HEADER_BYTES = 16 << 20
MAX_METADATA_BYTES = 16 << 20
SHAP_ROWS = 10_000
"""No refusal: unless told otherwise, SHAP values are given for a subset of this many rows."""
SEARCH_ROWS = 2000
"""No refusal: searches take a subset of about this many rows."""
