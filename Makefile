RUN := scripts/in-env
# Some launcher scripts fail on a path with spaces; -P keeps core/ and test/ off the import path.
MODULE := $(RUN) python -P -m
SOURCE := __init__.py algorithms core provider
EXAMPLE := examples/virginia
RESULTS := build/example

.PHONY: help env example qgis test test-latest test-oldest test-windows test-install lint docs zip benchmark clean

help:
	@echo "make env           make the conda environment in .env; the others do so when needed"
	@echo "make example       classify the bundled Sentinel-2 scene with qgis_process"
	@echo "make qgis          open the QGIS desktop with the plugin and that scene"
	@echo "make test          run the tests (ARGS go to pytest)"
	@echo "make test-latest   run the core's tests on the latest Python and libraries"
	@echo "make test-oldest   run them on the oldest that are supported"
	@echo "make test-windows  run them on Python for Windows, through Wine"
	@echo "make test-install  install with pip, beside GDAL but no QGIS, and make a map"
	@echo "make lint          run ruff, mypy and bandit"
	@echo "make docs          rewrite docs/algorithms.md from the algorithms' help"
	@echo "make zip           build the installable plugin in dist/"
	@echo "make benchmark     time every algorithm against its peers (ARGS go to benchmarks/run.py)"
	@echo "make clean         remove results and caches, but keep the environments"

env:
	@scripts/make-env

example: env
	@mkdir -p $(RESULTS)
	$(RUN) qgis_process run landlearn:classifyimage -- \
		RASTERS=$(EXAMPLE)/sentinel2.tif \
		TRAINING=$(EXAMPLE)/training.geojson \
		CLASS_FIELD=class \
		OUTPUT=$(RESULTS)/map.tif \
		PROBABILITY=$(RESULTS)/probability.tif \
		MODEL=$(RESULTS)/model.landlearn \
		REPORT=$(RESULTS)/report.html
	@echo
	@echo "Map (open in QGIS):          $$PWD/$(RESULTS)/map.tif"
	@echo "Report (open in a browser):  $$PWD/$(RESULTS)/report.html"

# in-env draws offscreen unless told otherwise.
qgis: env
	$(RUN) env -u QT_QPA_PLATFORM qgis --noversioncheck \
		--globalsettingsfile scripts/desktop.ini --code scripts/open_example.py $(ARGS)

test: env
	$(MODULE) pytest -n 2 $(ARGS)

test-latest test-oldest: test-%:
	LANDLEARN_ENV=$* scripts/make-env
	LANDLEARN_ENV=$* $(MODULE) pytest -n 2 test/core $(ARGS)

test-windows:
	scripts/test-windows $(ARGS)

test-install:
	LANDLEARN_ENV=latest scripts/make-env
	scripts/test-install

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(MODULE) mypy
	$(MODULE) bandit --quiet --recursive $(SOURCE)

docs: env
	$(RUN) python scripts/write_reference.py > build/algorithms.md
	mv build/algorithms.md docs/

zip:
	python3 scripts/build_zip.py dist

benchmark: env
	$(RUN) python benchmarks/run.py $(ARGS)

clean:
	rm -rf build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache
	find . \( -name .env -o -name .git -o -name .tools \) -prune \
		-o -name __pycache__ -prune -exec rm -rf {} +
