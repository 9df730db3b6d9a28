"""Fitted numbers and the arithmetic that applies them; scikit-learn is not needed here."""
