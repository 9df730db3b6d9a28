"""Settings for every test. Nothing here may import QGIS, which the core's tests do without."""

import os

# conda-forge lets PROJ download datum grids. Results would then depend on the network, and without
# one QGIS waits for seconds on each layer in a datum such as NAD83.
os.environ["PROJ_NETWORK"] = "OFF"
