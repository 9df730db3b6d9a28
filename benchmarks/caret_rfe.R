# Arguments: a folder with samples.csv and folds.csv, the number of cores, and the subset sizes.
# Prints the seconds that rfe took, then the selected features.
suppressMessages({
  library(caret)
  library(parallel)
})
arguments <- commandArgs(trailingOnly = TRUE)
samples <- read.csv(file.path(arguments[1], "samples.csv"))
folds <- read.csv(file.path(arguments[1], "folds.csv"), header = FALSE)
doParallel::registerDoParallel(cores = as.integer(arguments[2]))
training <- list()
for (dealt in folds) {
  for (fold in 0:max(dealt)) training[[paste0("Fold", length(training))]] <- which(dealt != fold)
}
set.seed(0)
control <- rfeControl(functions = rfFuncs, method = "cv", index = training)
sizes <- as.integer(arguments[-(1:2)])
time <- system.time(result <- rfe(samples[-1], factor(samples$class), sizes, rfeControl = control))
cat(time[["elapsed"]], predictors(result))
