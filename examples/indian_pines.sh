#!/usr/bin/env bash
# Dimensionality reductions crossed with classifiers on Indian Pines; docs/studies.md has the results.
# Usage: examples/indian_pines.sh FOLDER_WITH_THE_SCENE OUTPUT_FOLDER
set -euo pipefail
data=$1 out=$2
run() { qgis_process run "landlearn:$1" -- "${@:2}"; }

run samplerasters RASTERS="$data/indian_pines.tif" LABEL_RASTER="$data/ground_truth.tif" \
    IGNORE_CLASSES=1,7,9 OUTPUT="$out/samples.gpkg"

# The first split scatters each field over both parts. The second holds whole fields out.
for validation in random groups; do
    run splitsamples SAMPLES="$out/samples.gpkg" VALIDATION=$validation TEST_SHARE=0.3 \
        OUTPUT_TRAIN="$out/train_$validation.gpkg" OUTPUT_TEST="$out/test_$validation.gpkg"
    run compareclassifiers SAMPLES="$out/train_$validation.gpkg" \
        TEST_SAMPLES="$out/test_$validation.gpkg" VALIDATION=$validation FOLDS=3 \
        CLASSIFIERS=random_forest,svm,logistic,naive_bayes HYPERPARAMETERS=trees=200 \
        REDUCTIONS=pca,kpca,pca_lda,kpca_lda COMPONENTS=150 \
        OUTPUT="$out/$validation.csv" REPORT="$out/$validation.html"
done
