"""From labelled features to a table of samples, its legend and its folds."""
