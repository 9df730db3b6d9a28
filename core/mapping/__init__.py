"""From a model and a band stack to maps."""
