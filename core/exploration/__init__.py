"""What a table of samples says about its classes and features, before any model is chosen."""
