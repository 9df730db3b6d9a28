# Arguments: samples.csv, the scene, the map to write, the number of trees and of threads.
# Prints the seconds that predicting the classes took, file to file.
suppressMessages({
  library(ranger)
  library(terra)
})
arguments <- commandArgs(trailingOnly = TRUE)
samples <- read.csv(arguments[1])
threads <- as.integer(arguments[5])
forest <- ranger(
  x = samples[-1], y = factor(samples$class),
  num.trees = as.integer(arguments[4]), num.threads = threads, seed = 1, verbose = FALSE
)
classify <- function(model, data) {
  classes <- predict(model, data, num.threads = threads, verbose = FALSE)$predictions
  as.integer(levels(classes))[classes]
}
# ranger holds every tree's vote for every pixel of a block, so the blocks must be small.
scene <- rast(arguments[2])
options <- list(datatype = "INT1U", steps = ceiling(ncell(scene) / 1e5), progress = 0)
time <- system.time(
  predict(scene, forest, fun = classify, na.rm = TRUE, filename = arguments[3], wopt = options)
)
cat(time[["elapsed"]])
