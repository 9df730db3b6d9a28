"""Tables, sampling, groups and folds."""
