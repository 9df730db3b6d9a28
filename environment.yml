name: landlearn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - qgis=3.44
  - scikit-learn
  - joblib
  - threadpoolctl
  - scipy
  - matplotlib-base
  - jinja2
  - numba
  - scikit-image
  - xgboost=*=cpu*
  - distributed
  - pandas
  - pytest
  - pytest-xdist
  - ruff
  - mypy
  - bandit
